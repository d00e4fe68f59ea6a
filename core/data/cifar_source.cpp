#include "core/data/cifar_source.hpp"

#include <fcntl.h>

#include <cstring>

#include "core/base/error.hpp"
#include "core/base/files.hpp"

namespace hpsweep {
namespace {

// A record is a label and then an image, colour by colour.
constexpr std::size_t image_bytes = 3UL * 32 * 32, record_bytes = 1 + image_bytes;

class CifarSource final : public DataSource {
 public:
  CifarSource(const fs::path& directory, bool with_test_set) {
    for (int batch = 1; batch <= 5; ++batch)
      layout_.train_count += add(directory / fmt::format("data_batch_{}.bin", batch));
    if (with_test_set) layout_.test_count = add(directory / "test_batch.bin");
  }

  [[nodiscard]] DataLayout layout() const override { return layout_; }

  void read(std::span<std::int64_t> labels, std::span<std::byte> inputs) override {
    std::size_t sample = 0;
    for (const auto& [file, size] : files_) {
      const std::string bytes = file.read(0, size);
      for (std::size_t at = 0; at < size; at += record_bytes, ++sample) {
        if (bytes.size() < size || static_cast<unsigned char>(bytes[at]) > 9) {
          reject("the data file {} is damaged, or not CIFAR-10's; fetch it again",
                 file.path().string());
        }
        labels[sample] = static_cast<unsigned char>(bytes[at]);
        std::memcpy(&inputs[sample * image_bytes], &bytes[at + 1], image_bytes);
      }
    }
  }

 private:
  std::int64_t add(const fs::path& path) {
    auto file = File::try_open(path, O_RDONLY);
    if (!file) {
      reject(
          "cannot read {} ({}); set data.path to the binary version of CIFAR-10, unpacked from "
          "cifar-10-binary.tar.gz",
          path.string(), std::strerror(errno));
    }
    const std::uint64_t size = file->size();
    if (size == 0 || size % record_bytes != 0) {
      reject(
          "the data file {} is truncated: its {} bytes are not a whole number of images; fetch it "
          "again",
          path.string(), size);
    }
    files_.emplace_back(std::move(*file), size);
    return static_cast<std::int64_t>(size / record_bytes);
  }

  DataLayout layout_{.sample_shape = {3, 32, 32}};
  std::vector<std::pair<File, std::uint64_t>> files_;
};

}  // namespace

std::unique_ptr<DataSource> open_cifar10_directory(fs::path directory, bool with_test_set) {
  std::error_code unknown;
  if (fs::is_directory(directory / "cifar-10-batches-bin", unknown))
    directory /= "cifar-10-batches-bin";
  return std::make_unique<CifarSource>(directory, with_test_set);
}

}  // namespace hpsweep
