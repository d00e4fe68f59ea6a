#pragma once

#include <algorithm>

namespace hpsweep {

// Shares that add up to this much fill one GPU, since 0.167 means a sixth.
constexpr double gpu_share_rounding = 1.005;

// How many ranks may use one GPU: 4 at a share of 0.25, 3 at 0.3, 1 from 0.51 up.
inline int ranks_per_gpu(double gpus_per_rank) {
  return static_cast<int>(std::clamp(gpu_share_rounding / gpus_per_rank, 1.0, 1e6));
}

}  // namespace hpsweep
