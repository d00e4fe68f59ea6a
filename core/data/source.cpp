#include "core/data/source.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/error.hpp"
#include "core/base/random.hpp"
#include "core/base/shape.hpp"
#include "core/data/cifar_source.hpp"
#include "core/data/hdf5_source.hpp"
#include "core/data/idx_source.hpp"

namespace hpsweep {

std::size_t DataLayout::bytes() const {
  return label_bytes() + count() * byte_count({dtype, sample_shape});
}

void DataSource::read_into(std::span<std::byte> memory) {
  const DataLayout shape = layout();
  read({reinterpret_cast<std::int64_t*>(memory.data()), static_cast<std::size_t>(shape.count())},
       memory.first(shape.bytes()).subspan(shape.label_bytes()));
}

std::unique_ptr<DataSource> open_data(const std::string& format, const std::filesystem::path& path,
                                      bool with_test_set) {
  if (format == "idx") return open_idx_directory(path, with_test_set);
  if (format == "cifar10") return open_cifar10_directory(path, with_test_set);
  if (format == "hdf5") return open_hdf5_data(path, with_test_set);
  reject("there is no reader for the data format {}", format);
}

Dataset view_data(const DataLayout& layout, std::span<const std::byte> memory,
                  std::optional<double> validation, std::uint64_t seed) {
  Dataset data{.count = layout.count(),
               .sample_shape = layout.sample_shape,
               .dtype = layout.dtype,
               .inputs = memory.data() + layout.label_bytes(),
               .labels = reinterpret_cast<const std::int64_t*>(memory.data())};
  data.classes = *std::max_element(data.labels, data.labels + data.count) + 1;

  std::vector<std::int64_t> order(validation ? layout.train_count : data.count);
  std::iota(order.begin(), order.end(), 0);
  std::int64_t held_out = layout.test_count;
  if (validation) {
    const auto samples = static_cast<double>(layout.train_count);
    const double amount =
        *validation < 1 ? std::max(1.0, std::round(*validation * samples)) : *validation;
    if (amount >= samples) {
      reject(
          "data.validation holds out {:.0f} of the {} samples, which leaves none to train on; "
          "lower it",
          amount, layout.train_count);
    }
    held_out = static_cast<std::int64_t>(amount);
    Random(seed).fork("validation").shuffle(order);
  }
  data.train.assign(order.begin(), order.end() - held_out);
  data.validation.assign(order.end() - held_out, order.end());
  return data;
}

}  // namespace hpsweep
