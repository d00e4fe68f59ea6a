#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace hpsweep {

// The memory for a copy of a trial's state. It serves one checkpoint after another, since the first
// touch of a page costs more than the copy itself.
class CopyBuffer {
 public:
  // Begins a new copy of at most that many bytes, in place of the last one.
  void begin(std::uint64_t limit);
  // Null if that would pass the limit, or if the system refuses the memory.
  [[nodiscard]] char* allocate(std::size_t bytes);
  // Maps the pages for a first copy of that size ahead of time, unless `gives_up` returns true.
  void reserve(std::size_t bytes, const std::function<bool()>& gives_up);
  // The copy is no longer needed. The kernel may take its pages whenever memory is short.
  void release() const;

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(char* start) const;
  };
  struct Block {
    std::unique_ptr<char, Unmap> start;
    std::size_t used = 0;
    [[nodiscard]] std::size_t size() const { return start.get_deleter().bytes; }
  };

  std::vector<Block> blocks_;
  std::uint64_t bytes_left_ = 0;
};

// Calls `copy` for parts of a large array at once, on the CPUs that training leaves idle meanwhile.
// One core copies well below the speed of the memory. Returns whether every call returned true.
bool copy_in_parts(std::size_t bytes,
                   const std::function<bool(std::size_t offset, std::size_t count)>& copy);

}  // namespace hpsweep
