#pragma once

#include <cstddef>
#include <memory>

namespace hpsweep {

// Memory for bulk data, in huge pages where the system has them.
class Pages {
 public:
  // Throws std::bad_alloc.
  explicit Pages(std::size_t bytes);

  [[nodiscard]] char* data() const { return start_.get(); }
  [[nodiscard]] std::size_t size() const { return start_.get_deleter().bytes; }
  // The contents are no longer needed. The kernel may take the pages whenever memory is short.
  void release() const;

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(char* start) const;
  };

  std::unique_ptr<char, Unmap> start_;
};

}  // namespace hpsweep
