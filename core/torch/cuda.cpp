#include "core/torch/cuda.hpp"

#include <ATen/Context.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

namespace hpsweep::cuda {

bool built_in() { return true; }

void select(int ordinal) { c10::cuda::set_device(static_cast<c10::DeviceIndex>(ordinal)); }

void* current_stream(int ordinal) {
  return c10::cuda::getCurrentCUDAStream(static_cast<c10::DeviceIndex>(ordinal)).stream();
}

std::size_t free_bytes() {
  std::size_t free = 0, total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

void release_memory() { c10::cuda::CUDACachingAllocator::emptyCache(); }

void limit_memory(int ordinal, double fraction) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::CUDACachingAllocator::setMemoryFraction(fraction,
                                                     static_cast<c10::DeviceIndex>(ordinal));
}

}  // namespace hpsweep::cuda
