#pragma once

#include "core/data/shards.hpp"
#include "hpsweep/torch.hpp"

namespace hpsweep {

// What loads the batches of trial.data(), in two halves so that a CUDA graph can hold the second.
struct DatasetLoader {
  Trial& trial;
  torch::Tensor order;  // The numbers of the samples, on the device that has the data.
  Sharding sharding;
  std::function<void(double)> on_share;  // Given for training.

  // The numbers of this rank's samples in that batch, and the batch's count.
  [[nodiscard]] std::pair<torch::Tensor, std::int64_t> pick(std::int64_t step) const;
  [[nodiscard]] Batch gather(const torch::Tensor& picked) const;

  Batch operator()(std::int64_t step) const;
};

}  // namespace hpsweep
