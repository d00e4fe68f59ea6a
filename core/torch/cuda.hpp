#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

// What needs the headers of a CUDA build of LibTorch. CMake picks cuda.cpp or no_cuda.cpp.
namespace hpsweep::cuda {

bool built_in();
void select(int ordinal);
void* current_stream(int ordinal);
std::size_t free_bytes();
// Gives cached memory back, since the GPU may be shared with other trials.
void release_memory();
void limit_memory(int ordinal, double fraction);

// The CUDA graphs of one step. They share their memory, so a replay overwrites what the others
// left.
class Graphs {
 public:
  using Work = std::function<void()>;

  virtual ~Graphs() = default;

  // Of the device's random numbers.
  [[nodiscard]] virtual std::uint64_t seed() const = 0;
  // Does the work on the stream that captures, so that cuBLAS and cuDNN set themselves up there.
  virtual void warm_up(const Work& work) = 0;
  // Records the work's kernels without running them, and returns the graph's number. After it has
  // thrown, call clear().
  virtual std::size_t capture(const Work& work) = 0;
  virtual void replay(std::size_t graph) = 0;
  virtual void clear() = 0;
};

std::unique_ptr<Graphs> make_graphs(int ordinal);

}  // namespace hpsweep::cuda
