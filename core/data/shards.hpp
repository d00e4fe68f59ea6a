#pragma once

#include <algorithm>
#include <cstdint>

namespace hpsweep {

// One rank's part of a batch, as positions in the epoch's order. It may be empty.
struct Shard {
  std::int64_t first = 0, count = 0;
  std::int64_t batch_count = 0;  // Over all ranks.
};

// Cuts the same batches whatever the number of ranks, and then each batch into parts. So every rank
// takes the same number of steps, and every sample is in exactly one shard.
struct Sharding {
  std::int64_t samples = 0, batch_size = 1;
  int rank = 0, ranks = 1;

  [[nodiscard]] std::int64_t steps() const {
    return samples == 0 ? 0 : (samples - 1) / batch_size + 1;
  }

  [[nodiscard]] Shard shard(std::int64_t step) const {
    const std::int64_t start = step * batch_size, count = std::min(batch_size, samples - start);
    const auto before = [&](int part) { return (count * part + ranks - 1) / ranks; };
    return {start + before(rank), before(rank + 1) - before(rank), count};
  }
};

}  // namespace hpsweep
