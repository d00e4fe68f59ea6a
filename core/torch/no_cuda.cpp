#include "core/torch/cuda.hpp"

// The launcher refuses GPUs to such a build, so only built_in() is ever called.
namespace hpsweep::cuda {

bool built_in() { return false; }
void select(int /*ordinal*/) {}
void* current_stream(int /*ordinal*/) { return nullptr; }
std::size_t free_bytes() { return 0; }
void release_memory() {}

}  // namespace hpsweep::cuda
