#pragma once

#include <functional>
#include <string>

#include "core/base/files.hpp"
#include "core/checkpoint/array_bytes.hpp"
#include "core/checkpoint/array_index.hpp"
#include "core/checkpoint/direct_io.hpp"
#include "core/hdf5/outline.hpp"

namespace hpsweep {

// Writes one file of a checkpoint, which appears whole and synced, or not at all. It takes each
// byte once, and works out both checksums while the byte is in the cache.
class ArrayFileWriter {
 public:
  ArrayFileWriter(const fs::path& path, std::function<void()> on_progress);

  void write(const std::string& key, const ArrayType& type, const ArrayBytes& array);
  // For what only HDF5's readers see.
  Hdf5Outline& outline() { return outline_; }
  Fingerprint commit();

 private:
  IndexedChunk write_chunk(const Hdf5Outline::Chunk& chunk, const ArrayBytes& array,
                           std::size_t offset);
  void write_outline_until(std::uint64_t end, Fingerprint& so_far);
  Fingerprint write_outline_and_index(std::uint64_t hdf5_bytes);
  void read_back(const Fingerprint& print) const;

  std::function<void()> on_progress_;
  PendingFile pending_;
  const File& file_;
  DirectWriter chunks_{file_};
  Hdf5Outline outline_;
  ArrayIndex index_;
};

}  // namespace hpsweep
