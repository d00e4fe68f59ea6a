#pragma once

#include <functional>
#include <numeric>
#include <span>

#include "hpsweep/state.hpp"

namespace hpsweep {

inline std::size_t element_count(std::span<const std::int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
}

inline std::size_t byte_count(const ArrayType& type) {
  return element_count(type.shape) * size_of(type.dtype);
}

}  // namespace hpsweep
