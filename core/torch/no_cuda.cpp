#include "core/torch/cuda.hpp"

// The launcher refuses GPUs to such a build, so only built_in() is ever called.
namespace hpsweep::cuda {

bool built_in() { return false; }
void select(int /*ordinal*/) {}
void* current_stream(int /*ordinal*/) { return nullptr; }
std::size_t free_bytes() { return 0; }
void release_memory() {}
void limit_memory(int /*ordinal*/, double /*fraction*/) {}
std::unique_ptr<Graphs> make_graphs(int /*ordinal*/) { return nullptr; }

}  // namespace hpsweep::cuda
