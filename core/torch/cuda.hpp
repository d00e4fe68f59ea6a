#pragma once

#include <cstddef>

// What needs the headers of a CUDA build of LibTorch. CMake picks cuda.cpp or no_cuda.cpp.
namespace hpsweep::cuda {

bool built_in();
void select(int ordinal);
void* current_stream(int ordinal);
std::size_t free_bytes();
// Gives cached memory back, since the GPU may be shared with other trials.
void release_memory();

}  // namespace hpsweep::cuda
