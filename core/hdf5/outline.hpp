#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/hdf5/file.hpp"
#include "core/hdf5/memory_driver.hpp"
#include "hpsweep/state.hpp"

namespace hpsweep {

// All of a new HDF5 file but the chunks of its arrays, in memory. HDF5 only says where each chunk
// belongs, so the caller can write it without HDF5's copies, and without holding HDF5's lock.
class Hdf5Outline {
 public:
  // In the file it is the array's next `bytes`, then zeros up to `padded_bytes`, and then the four
  // bytes of their Fletcher-32.
  struct Chunk {
    std::uint64_t address = 0;
    std::size_t bytes = 0, padded_bytes = 0;
  };
  // A data set in another file, which fills a box of a virtual one.
  struct Source {
    std::string file, key;
    std::vector<std::int64_t> start, shape;
  };

  Hdf5Outline();
  Hdf5Outline(const Hdf5Outline&) = delete;
  Hdf5Outline& operator=(const Hdf5Outline&) = delete;
  ~Hdf5Outline();

  // Groups along a key are made as needed.
  void add_scalar(const std::string& key, DType dtype, const void* value);
  // The chunks lie after all earlier ones, in the order of their bytes.
  std::vector<Chunk> add_array(const std::string& key, const ArrayType& type);
  // Where HDF5 cannot open a source it gives bytes of all ones, which are NaN as a float.
  void add_virtual(const std::string& key, const ArrayType& type, std::span<const Source> sources);
  void add_link(const std::string& key, const std::string& target);
  void set_attribute(const std::string& name, const Hdf5File::Attribute& value);

  // Returns the file's size. read() then gives what lies between the chunks.
  std::uint64_t close();
  [[nodiscard]] std::string read(std::uint64_t address, std::size_t size) const {
    return memory_.read(address, size);
  }

 private:
  std::int64_t create(const std::string& key, const ArrayType& type, std::int64_t layout) const;

  MemoryFile memory_;
  std::int64_t file_ = -1;
};

}  // namespace hpsweep
