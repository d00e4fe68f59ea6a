#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/checkpoint/pages.hpp"

namespace hpsweep {

// The memory for a copy of a trial's state. It serves one checkpoint after another, since the first
// touch of a page costs more than the copy itself.
class CopyBuffer {
 public:
  // Begins a new copy, in place of the last one.
  void begin();
  // From now on, the copy may grow by that much.
  void allow(std::uint64_t bytes) { bytes_left_ = bytes; }
  // Null if that would pass the limit, or if the system refuses the memory.
  [[nodiscard]] char* allocate(std::size_t bytes);
  // Maps the pages for a first copy of that size ahead of time, unless `gives_up` returns true.
  void reserve(std::size_t bytes, const std::function<bool()>& gives_up);
  // The copy is no longer needed. The kernel may take its pages whenever memory is short.
  void release() const;

 private:
  struct Block {
    Pages pages;
    std::size_t used = 0;
  };

  std::vector<Block> blocks_;
  std::uint64_t bytes_left_ = 0;
};

}  // namespace hpsweep
