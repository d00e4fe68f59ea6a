#include "core/checkpoint/copy_buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <future>

#include "core/base/affinity.hpp"

namespace hpsweep {

void CopyBuffer::Unmap::operator()(char* start) const { ::munmap(start, bytes); }

void CopyBuffer::begin(std::uint64_t limit) {
  // A state whose arrays grow would otherwise leave ever more blocks that are too small.
  std::erase_if(blocks_, [](const Block& block) { return block.used == 0; });
  for (Block& block : blocks_) block.used = 0;
  bytes_left_ = limit;
}

char* CopyBuffer::allocate(std::size_t bytes) {
  constexpr std::size_t alignment = 64, smallest_block = 64 << 20;
  bytes = (bytes / alignment + 1) * alignment;
  if (bytes > bytes_left_) return nullptr;
  auto block = std::ranges::find_if(
      blocks_, [&](const Block& candidate) { return candidate.size() - candidate.used >= bytes; });
  if (block == blocks_.end()) {
    const std::size_t size = std::max(bytes, smallest_block);
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    ::madvise(start, size, MADV_HUGEPAGE);
    // A process that a plugin forks would keep the old pages alive beside the next copy's.
    ::madvise(start, size, MADV_DONTFORK);
    block = blocks_.insert(block, Block{{static_cast<char*>(start), Unmap{size}}});
  }
  bytes_left_ -= bytes;
  block->used += bytes;
  return block->start.get() + block->used - bytes;
}

void CopyBuffer::reserve(std::size_t bytes, const std::function<bool()>& gives_up) {
  constexpr std::size_t page_bytes = 4096;
  char* start = allocate(bytes + bytes / 64);  // With room for the gaps between the arrays.
  for (std::size_t at = 0; start != nullptr && at < bytes && !gives_up(); at += page_bytes)
    start[at] = 0;
  release();
}

void CopyBuffer::release() const {
  for (const Block& block : blocks_) ::madvise(block.start.get(), block.size(), MADV_FREE);
}

bool copy_in_parts(std::size_t bytes, const std::function<bool(std::size_t, std::size_t)>& copy) {
  constexpr std::size_t least_part_bytes = 2 << 20, most_parts = 8;
  const std::size_t threads = current_mask().size();
  const auto parts =
      std::clamp<std::size_t>(std::min(threads, bytes / least_part_bytes), 1, most_parts);
  const std::size_t part_bytes = bytes / parts, rest = (parts - 1) * part_bytes;
  std::vector<std::future<bool>> others;
  for (std::size_t offset = 0; offset < rest; offset += part_bytes)
    others.push_back(std::async(std::launch::async, std::cref(copy), offset, part_bytes));
  return copy(rest, bytes - rest) && std::ranges::all_of(others, &std::future<bool>::get);
}

}  // namespace hpsweep
