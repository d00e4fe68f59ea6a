#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "hpsweep/dtype.hpp"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's.

namespace hpsweep {

// One file in MNIST's format, gzipped or not. A faulty file is rejected with its name.
class IdxFile {
 public:
  explicit IdxFile(std::filesystem::path path);  // Reads the header.

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // Reads all the values, which are bytes, and makes sure that the file ends with them.
  void read(std::span<std::byte> values);

 private:
  struct Closer {
    void operator()(gzFile_s* file) const;
  };

  [[noreturn]] void reject_file(const std::string& problem) const;
  std::size_t read_some(std::span<std::byte> out);

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, Closer> file_;
  std::vector<std::int64_t> shape_;
  std::size_t bytes_ = 1;
};

}  // namespace hpsweep
