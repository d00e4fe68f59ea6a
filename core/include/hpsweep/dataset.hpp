#pragma once

#include <optional>
#include <vector>

#include "hpsweep/dtype.hpp"

namespace hpsweep {

// The config's [data], in memory that the ranks of a node share. It outlives every trial.
struct Dataset {
  std::int64_t count = 0;
  std::vector<std::int64_t> sample_shape;  // An image has its channels first.
  DType dtype = DType::uint8;
  const void* inputs = nullptr;
  const std::int64_t* labels = nullptr;
  std::int64_t classes = 0;

  std::vector<std::int64_t> train, validation;  // Indices of samples.
  std::optional<std::int64_t> limit_batches;
};

}  // namespace hpsweep
