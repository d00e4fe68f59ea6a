#pragma once

#include <memory>

#include "hpsweep/dtype.hpp"

namespace hpsweep {

enum class Reduction { sum, min, max };

struct Buffer {
  void* data = nullptr;
  std::size_t count = 0;
  DType dtype = DType::float32;
  void* stream = nullptr;  // On a GPU, the cudaStream_t that writes and reads the data.
};

// The ranks of one trial. Every call is collective, and works in place. If another rank throws,
// leaves or makes a different call, this one throws rather than waits for ever.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual void broadcast(const Buffer& buffer, int root) = 0;

  // Runs on in the background until finish(). `owner` keeps the data alive if the trial throws.
  virtual void start_all_reduce(const Buffer& buffer, Reduction reduction,
                                std::shared_ptr<void> owner) = 0;

  // Waits for all that was started. On a GPU it is `stream` that waits, and not the caller.
  virtual void finish(void* stream) = 0;

  void all_reduce(const Buffer& buffer, Reduction reduction = Reduction::sum) {
    start_all_reduce(buffer, reduction, nullptr);
    finish(buffer.stream);
  }

  // For the host's communicator only.
  template <Number T>
  T all_reduce(T number, Reduction reduction = Reduction::sum) {
    all_reduce({&number, 1, dtype_of<T>()}, reduction);
    return number;
  }
};

}  // namespace hpsweep
