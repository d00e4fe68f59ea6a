#include "core/data/idx_source.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/data/idx.hpp"

namespace hpsweep {
namespace {

namespace fs = std::filesystem;

// Some archives unpack to "train-images.idx3-ubyte".
IdxFile open_part(const fs::path& directory, const std::string& stem, const std::string& ending) {
  for (const std::string& name : {stem + "-" + ending, stem + "." + ending}) {
    for (const std::string& file : {name, name + ".gz"}) {
      std::error_code ignored;
      if (fs::is_regular_file(directory / file, ignored)) return IdxFile(directory / file);
    }
  }
  reject("there is no {}-{} or .gz of it in {}; set data.path to the directory that holds it", stem,
         ending, directory.string());
}

struct Split {
  Split(const fs::path& directory, const std::string& name)
      : images(open_part(directory, name + "-images", "idx3-ubyte")),
        labels(open_part(directory, name + "-labels", "idx1-ubyte")) {
    if (images.shape().size() < 2 || labels.shape() != std::vector{count()}) {
      reject(
          "the data files do not match: {} has {} samples of {} bytes, and {} has {} labels; use "
          "both from the same data set",
          images.path().string(), count(), images.bytes() / count(), labels.path().string(),
          labels.bytes());
    }
  }

  [[nodiscard]] std::int64_t count() const { return images.shape()[0]; }

  [[nodiscard]] std::vector<std::int64_t> sample_shape() const {
    std::vector<std::int64_t> shape(images.shape().begin() + 1, images.shape().end());
    if (shape.size() == 2) shape.insert(shape.begin(), 1);
    return shape;
  }

  IdxFile images, labels;
};

class IdxSource final : public DataSource {
 public:
  IdxSource(const fs::path& directory, bool with_test_set) {
    splits_.emplace_back(directory, "train");
    if (with_test_set) splits_.emplace_back(directory, "t10k");
    if (splits_.front().sample_shape() != splits_.back().sample_shape()) {
      reject(
          "the data files do not match: the images in {} and {} differ in size; use both from the "
          "same data set",
          splits_.front().images.path().string(), splits_.back().images.path().string());
    }
  }

  [[nodiscard]] DataLayout layout() const override {
    return {splits_[0].count(), splits_.size() > 1 ? splits_[1].count() : 0,
            splits_[0].sample_shape()};
  }

  void read(std::span<std::int64_t> labels, std::span<std::byte> inputs) override {
    auto next_label = labels.begin();
    for (Split& split : splits_) {
      split.images.read(inputs.first(split.images.bytes()));
      inputs = inputs.subspan(split.images.bytes());
      std::vector<std::uint8_t> narrow(split.count());
      split.labels.read(std::as_writable_bytes(std::span(narrow)));
      next_label = std::ranges::copy(narrow, next_label).out;
    }
  }

 private:
  std::vector<Split> splits_;
};

}  // namespace

std::unique_ptr<DataSource> open_idx_directory(const fs::path& directory, bool with_test_set) {
  return std::make_unique<IdxSource>(directory, with_test_set);
}

}  // namespace hpsweep
