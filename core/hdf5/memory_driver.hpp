#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace hpsweep {

// What HDF5 has written to a file that exists only in memory. Unlike HDF5's own core driver, it
// takes no memory for the chunks of arrays: a write from `placeholder` only has its address noted.
struct MemoryFile {
  static constexpr char placeholder = 0;

  void write(std::uint64_t address, std::string_view bytes);
  // Zeros where nothing was written.
  [[nodiscard]] std::string read(std::uint64_t address, std::size_t size) const;

  std::uint64_t end = 0;
  std::uint64_t placeholder_address = 0;  // The latest.
  std::map<std::uint64_t, std::string> pages;
};

// Has the file access properties `access` use that file. The caller holds hdf5_mutex().
int use_memory_file(std::int64_t access, MemoryFile& file);

}  // namespace hpsweep
