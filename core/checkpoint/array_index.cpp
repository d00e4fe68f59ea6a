#include "core/checkpoint/array_index.hpp"

#include <algorithm>

namespace hpsweep {

std::vector<IndexedChunk> chunks_in(const ArrayIndex& index) {
  std::vector<IndexedChunk> chunks;
  for (const auto& [key, array] : index)
    chunks.insert(chunks.end(), array.chunks.begin(), array.chunks.end());
  std::ranges::sort(chunks, {}, &IndexedChunk::address);
  return chunks;
}

}  // namespace hpsweep
