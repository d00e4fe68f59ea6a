#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <span>
#include <string_view>

#include <atomic>
#include <functional>
#include "core/base/files.hpp"
#include "core/checkpoint/pages.hpp"

// Reading and writing past the page cache, whose copies and new pages take more CPU time than all
// the rest of a checkpoint. Where a file system has no such I/O, these calls use the cache.
namespace hpsweep {

// Direct I/O moves whole blocks. Lustre's are pages, which on some machines are this large.
constexpr std::size_t direct_block_bytes = 64 << 10;

void bypass_cache(const File& file, bool bypasses);

// Reads the blocks around these bytes into `scratch`, which has room for two blocks more. The
// result is shorter only at the end of the file.
std::string_view read_blocks(const File& file, std::uint64_t offset, std::size_t bytes,
                             const Pages& scratch);

void write_at(const File& file, std::uint64_t offset, std::string_view bytes);

// Writes a new file from front to back. The disk takes one buffer while the caller fills the next.
class DirectWriter {
 public:
  static constexpr std::size_t buffer_bytes = 6 << 20;

  explicit DirectWriter(const File& file) : file_(file) {}

  // Room for the bytes at that offset, to be filled before the next call. What it skips is zeros.
  std::span<char> place(std::uint64_t offset, std::size_t bytes);
  // Writes the rest, lets `write_more` make ordinary writes, and syncs the file. After an error it
  // does all three again.
  void finish(const std::function<void()>& write_more);
  // An error may have told of earlier bytes, which the cache has dropped.
  [[nodiscard]] bool has_had_error() const { return has_had_error_; }

 private:
  struct Buffer {
    Pages pages{buffer_bytes};
    std::future<void> written;  // Last, since its destructor waits for the write.
  };

  void move_on(std::uint64_t offset);
  void retry(const std::function<void()>& attempt);

  const File& file_;
  std::atomic<bool> has_had_error_ = false;
  std::deque<Buffer> buffers_;  // The last is being filled.
  std::uint64_t start_ = 0;     // Of that one, in the file.
  std::size_t filled_ = 0;
};

}  // namespace hpsweep
