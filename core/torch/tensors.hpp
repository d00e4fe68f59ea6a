#pragma once

#include <ATen/core/Tensor.h>

#include <array>

#include "core/base/error.hpp"
#include "core/torch/cuda.hpp"
#include "hpsweep/communicator.hpp"

// For a plain loop: it is compiled for each of these, and the loader picks the CPU's own.
#if defined(__x86_64__) && !defined(__clang__)
#define HPSWEEP_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define HPSWEEP_VECTORIZED
#endif

namespace hpsweep {

// In the order of DType.
constexpr std::array scalar_types{at::kBool, at::kByte, at::kChar,     at::kShort, at::kInt,
                                  at::kLong, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};

inline at::ScalarType scalar_type(DType dtype) { return scalar_types[static_cast<int>(dtype)]; }

inline DType dtype_of(const at::Tensor& tensor) {
  const auto* found = std::ranges::find(scalar_types, tensor.scalar_type());
  if (found == scalar_types.end()) {
    fail("hpsweep cannot store or send {} tensors; convert them",
         c10::toString(tensor.scalar_type()));
  }
  return static_cast<DType>(found - scalar_types.begin());
}

// The tensor must be contiguous.
inline Buffer buffer_of(const at::Tensor& tensor) {
  return {tensor.data_ptr(), static_cast<std::size_t>(tensor.numel()), dtype_of(tensor),
          tensor.is_cuda() ? cuda::current_stream(tensor.get_device()) : nullptr};
}

}  // namespace hpsweep
