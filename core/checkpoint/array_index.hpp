#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.hpp"
#include "core/checkpoint/fingerprint.hpp"
#include "hpsweep/state.hpp"

// Each file of a checkpoint is an HDF5 file, then an ArrayIndex, then an IndexTrailer. HDF5 ignores
// those two. With them a rank reads and verifies just the chunks that it needs, and HDF5, which can
// crash on damage, parses nothing.
namespace hpsweep {

class DamagedCheckpoint : public Error {
 public:
  using Error::Error;
};

struct IndexedChunk {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;  // Of the array. Padding and a Fletcher-32 follow them.
  Fingerprint stored;       // Of all three.

  void fields(auto& visit) { visit(address, bytes, stored); }
};

struct IndexedArray {
  ArrayType type;
  std::vector<IndexedChunk> chunks;
  std::string scalar;  // The bytes of an array without axes, which has no chunk.

  void fields(auto& visit) { visit(type.dtype, type.shape, chunks, scalar); }
};

using ArrayIndex = std::map<std::string, IndexedArray>;

// It lets the file's fingerprint vouch for the index, without a read of what comes before.
struct IndexTrailer {
  static constexpr std::uint32_t this_format = 0x32'73'70'68;  // "hps2"

  std::uint64_t hdf5_bytes = 0;
  std::uint32_t hdf5_crc = 0;
  std::uint32_t format = this_format;
};

// In the order in which they lie in the file.
std::vector<IndexedChunk> chunks_in(const ArrayIndex& index);

}  // namespace hpsweep
