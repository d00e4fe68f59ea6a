#include "core/checkpoint/copy_buffer.hpp"

#include <algorithm>
#include <new>

namespace hpsweep {

void CopyBuffer::begin() {
  // A state whose arrays grow would otherwise leave ever more blocks that are too small.
  std::erase_if(blocks_, [](const Block& block) { return block.used == 0; });
  for (Block& block : blocks_) block.used = 0;
  bytes_left_ = 0;
}

char* CopyBuffer::allocate(std::size_t bytes) {
  constexpr std::size_t alignment = 64, smallest_block = 64 << 20;
  if (bytes > bytes_left_) return nullptr;
  const std::size_t padded = (bytes / alignment + 1) * alignment;
  auto block = std::ranges::find_if(
      blocks_, [&](const Block& it) { return it.pages.size() - it.used >= padded; });
  try {
    if (block == blocks_.end())
      block = blocks_.insert(block, Block{Pages(std::max(padded, smallest_block))});
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  bytes_left_ -= bytes;
  block->used += padded;
  return block->pages.data() + block->used - padded;
}

void CopyBuffer::reserve(std::size_t bytes, const std::function<bool()>& gives_up) {
  constexpr std::size_t page_bytes = 4096;
  allow(bytes + bytes / 64);  // With room for the gaps between the arrays.
  char* start = allocate(bytes_left_);
  for (std::size_t at = 0; start != nullptr && at < bytes && !gives_up(); at += page_bytes)
    start[at] = 0;
  release();
}

void CopyBuffer::release() const {
  for (const Block& block : blocks_) block.pages.release();
}

}  // namespace hpsweep
