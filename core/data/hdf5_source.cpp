#include "core/data/hdf5_source.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/hdf5/file.hpp"
#include "core/hdf5/lzf.hpp"
#include "core/hdf5/types.hpp"

namespace hpsweep {
namespace {

// The type to read the inputs as: an integer type wide enough for them, or float32 for any float.
std::optional<DType> input_type(hid_t type) {
  const std::size_t size = H5Tget_size(type);
  switch (H5Tget_class(type)) {
    case H5T_FLOAT: return DType::float32;
    case H5T_ENUM: return DType::int8;  // h5py's bool.
    case H5T_INTEGER: break;
    default: return std::nullopt;
  }
  const bool is_signed = H5Tget_sign(type) != H5T_SGN_NONE;
  if (size == 1) return is_signed ? DType::int8 : DType::uint8;
  const std::size_t needed = is_signed ? size : 2 * size;
  return needed == 2 ? DType::int16 : needed == 4 ? DType::int32 : DType::int64;
}

// It opens the file for each use, so that it owns no handle outside the lock.
class Hdf5Source final : public DataSource {
 public:
  Hdf5Source(std::filesystem::path path, bool with_test_set) : path_(std::move(path)) {
    const std::lock_guard lock(hdf5_mutex());
    const Hdf5Id file = open();
    const ArrayType train = checked_inputs(file, "");
    layout_ = {train.shape[0], 0, {train.shape.begin() + 1, train.shape.end()}, train.dtype};
    if (!with_test_set) return;
    const ArrayType test = checked_inputs(file, "_test");
    if (test.dtype != train.dtype ||
        !std::ranges::equal(std::span(test.shape).subspan(1), layout_.sample_shape)) {
      reject("x and x_test in {} differ in type or shape; store them alike", path_.string());
    }
    layout_.test_count = test.shape[0];
  }

  [[nodiscard]] DataLayout layout() const override { return layout_; }

  void read(std::span<std::int64_t> labels, std::span<std::byte> inputs) override {
    const std::lock_guard lock(hdf5_mutex());
    const Hdf5Id file = open();
    std::vector<double> numbers(labels.size());
    read_all(file, "x", layout_.dtype, inputs.data());
    read_all(file, "y", DType::float64, numbers.data());
    if (layout_.test_count > 0) {
      read_all(file, "x_test", layout_.dtype,
               &inputs[inputs.size() / labels.size() * layout_.train_count]);
      read_all(file, "y_test", DType::float64, &numbers[layout_.train_count]);
    }
    std::ranges::transform(numbers, labels.begin(), [&](double label) {
      if (!(label >= 0 && label < 1e6) || std::trunc(label) != label) {
        reject("{} has the label {}; number the classes from 0, and below a million",
               path_.string(), label);
      }
      return static_cast<std::int64_t>(label);
    });
  }

 private:
  [[nodiscard]] Hdf5Id open() const {
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    register_lzf_reader();
    const Hdf5Id access = file_access();
    Hdf5Id file(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access));
    if (file < 0) {
      reject(
          "cannot read {} as HDF5 ({}); set data.path to a whole file with the data sets x and y",
          path_.string(), first_line(hdf5_error(), 120));
    }
    return file;
  }

  [[nodiscard]] ArrayType type_of(hid_t file, const std::string& name) const {
    const Hdf5Id dataset(H5Dopen2(file, name.c_str(), H5P_DEFAULT));
    if (dataset < 0) {
      reject("{} has no data set {}; store the inputs as x and the labels as y{}", path_.string(),
             name, name.ends_with("_test") ? ", and the test set as x_test and y_test" : "");
    }
    const Hdf5Id type(H5Dget_type(dataset)), space(H5Dget_space(dataset));
    std::vector<hsize_t> extents(std::max(0, H5Sget_simple_extent_ndims(space)));
    H5Sget_simple_extent_dims(space, extents.data(), nullptr);
    const auto dtype = input_type(type);
    if (!dtype || extents.empty() || std::ranges::count(extents, 0U) > 0) {
      reject("{} in {} is empty, or not an array of numbers; store one with a row for each sample",
             name, path_.string());
    }
    if (extents.size() == 1) extents.push_back(1);
    return {*dtype, {extents.begin(), extents.end()}};
  }

  [[nodiscard]] ArrayType checked_inputs(hid_t file, const std::string& suffix) const {
    ArrayType inputs = type_of(file, "x" + suffix);
    const ArrayType labels = type_of(file, "y" + suffix);
    if (labels.shape != std::vector<std::int64_t>{inputs.shape[0], 1}) {
      reject("x{0} in {1} has {2}, but y{0} has the shape [{3}]; store one class number for each",
             suffix, path_.string(), count_of(inputs.shape[0], "sample"),
             fmt::join(labels.shape, ", "));
    }
    return inputs;
  }

  void read_all(hid_t file, const char* name, DType dtype, void* data) const {
    const Hdf5Id dataset(H5Dopen2(file, name, H5P_DEFAULT)), type = hdf5_type(dtype);
    if (H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) >= 0) return;
    reject("cannot read {} in {} ({}); write it again, with gzip, lzf or no compression", name,
           path_.string(), first_line(hdf5_error(), 120));
  }

  std::filesystem::path path_;
  DataLayout layout_;
};

}  // namespace

std::unique_ptr<DataSource> open_hdf5_data(const std::filesystem::path& path, bool with_test_set) {
  return std::make_unique<Hdf5Source>(path, with_test_set);
}

}  // namespace hpsweep
