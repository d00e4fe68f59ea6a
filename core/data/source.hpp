#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "hpsweep/dataset.hpp"

namespace hpsweep {

struct DataLayout {
  std::int64_t train_count = 0, test_count = 0;  // The test samples come after the others.
  std::vector<std::int64_t> sample_shape;
  DType dtype = DType::uint8;

  void fields(auto& visit) { visit(train_count, test_count, sample_shape, dtype); }
  bool operator==(const DataLayout&) const = default;

  [[nodiscard]] std::int64_t count() const { return train_count + test_count; }
  // In memory the labels come first, as int64, and then the inputs.
  [[nodiscard]] std::size_t label_bytes() const { return count() * sizeof(std::int64_t); }
  [[nodiscard]] std::size_t bytes() const;
};

// A data set on disk whose headers have been read.
class DataSource {
 public:
  virtual ~DataSource() = default;
  [[nodiscard]] virtual DataLayout layout() const = 0;
  virtual void read(std::span<std::int64_t> labels, std::span<std::byte> inputs) = 0;

  // Fills layout().bytes() of memory.
  void read_into(std::span<std::byte> memory);
};

std::unique_ptr<DataSource> open_data(const std::string& format, const std::filesystem::path& path,
                                      bool with_test_set);

// `validation` is a count or a fraction of the training samples, drawn by the seed. With none, the
// test set is used.
Dataset view_data(const DataLayout& layout, std::span<const std::byte> memory,
                  std::optional<double> validation, std::uint64_t seed);

}  // namespace hpsweep
