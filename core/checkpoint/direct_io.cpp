#include "core/checkpoint/direct_io.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/base/invariant.hpp"

namespace hpsweep {
namespace {

std::uint64_t block_start(std::uint64_t offset) { return offset - offset % direct_block_bytes; }
std::uint64_t block_end(std::uint64_t offset) {
  return block_start(offset + direct_block_bytes - 1);
}

// A direct call is invalid after one that was cut short, as at a limit on the size of files.
std::size_t transferred(const File& file, const char* action, const auto& call) {
  for (bool may_be_direct = true;;) {
    if (const ssize_t done = call(); done >= 0) return done;
    if (errno == EINVAL && std::exchange(may_be_direct, false)) {
      bypass_cache(file, false);
    } else if (errno != EINTR) {
      fail_on_file(action, file.path(), errno);
    }
  }
}

}  // namespace

void bypass_cache(const File& file, bool bypasses) {
  ::fcntl(file.descriptor(), F_SETFL, bypasses ? O_DIRECT : 0);
}

std::string_view read_blocks(const File& file, std::uint64_t offset, std::size_t bytes,
                             const Pages& scratch) {
  const std::uint64_t start = block_start(offset), room = block_end(offset + bytes) - start;
  invariant(room <= scratch.size(), "a read fits its buffer");
  const std::size_t skipped = offset - start;
  std::size_t filled = 0;
  while (filled < skipped + bytes) {
    std::size_t done = 0;
    with_retries([&] {
      done = transferred(file, "read", [&] {
        return ::pread(file.descriptor(), scratch.data() + filled, room - filled, start + filled);
      });
    });
    if (done == 0) break;
    filled += done;
  }
  return std::string_view(scratch.data(), filled).substr(std::min(skipped, filled), bytes);
}

void write_at(const File& file, std::uint64_t offset, std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    done += transferred(file, "write", [&] {
      return ::pwrite(file.descriptor(), &bytes[done], bytes.size() - done, offset + done);
    });
  }
}

std::span<char> DirectWriter::place(std::uint64_t offset, std::size_t bytes) {
  invariant(offset >= start_ + filled_ && bytes + direct_block_bytes <= buffer_bytes,
            "a file is written from front to back, in pieces that fit a buffer");
  if (buffers_.empty()) buffers_.emplace_back();
  if (offset + bytes > start_ + buffer_bytes) move_on(offset);
  char* const buffer = buffers_.back().pages.data();
  std::fill(buffer + filled_, buffer + (offset - start_), 0);
  filled_ = offset - start_ + bytes;
  return {buffer + (offset - start_), bytes};
}

// Starts to write the buffer, and takes another for the block that has that offset.
void DirectWriter::move_on(std::uint64_t offset) {
  constexpr std::size_t most_buffers = 3;
  if (buffers_.size() == 1) bypass_cache(file_, true);
  char* const full = buffers_.back().pages.data();
  const std::uint64_t next_start = block_start(offset);
  const std::size_t written = std::min(block_end(filled_), next_start - start_);
  std::fill(full + filled_, full + std::max(filled_, written), 0);
  buffers_.back().written = std::async(std::launch::async, [this, full, written, start = start_] {
    retry([&] { write_at(file_, start, {full, written}); });
  });
  if (buffers_.size() < most_buffers) {
    buffers_.emplace_back();
  } else {
    buffers_.front().written.get();
    buffers_.push_back(std::move(buffers_.front()));
    buffers_.pop_front();
  }
  filled_ -= std::min(filled_, written);
  std::copy_n(full + written, filled_, buffers_.back().pages.data());
  start_ = next_start;
}

void DirectWriter::retry(const std::function<void()>& attempt) {
  with_retries([&, is_first = true]() mutable {
    if (!std::exchange(is_first, false)) has_had_error_ = true;
    attempt();
  });
}

void DirectWriter::finish(const std::function<void()>& write_more) {
  for (Buffer& buffer : buffers_) {
    if (buffer.written.valid()) buffer.written.get();
  }
  if (buffers_.size() > 1) bypass_cache(file_, false);
  retry([&] {
    if (filled_ > 0) write_at(file_, start_, {buffers_.back().pages.data(), filled_});
    write_more();
    file_.sync();
  });
  buffers_.clear();
}

}  // namespace hpsweep
