#include "core/data/idx.hpp"

#include <zlib.h>

#include <array>
#include <cstring>

#include "core/base/error.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_dimensions = 8;
constexpr double best_deflate_ratio = 1032;

}  // namespace

void IdxFile::Closer::operator()(gzFile_s* file) const { gzclose(file); }

void IdxFile::reject_file(const std::string& problem) const {
  reject("the data file {} {}; fetch it again, or correct data.path", path_.string(), problem);
}

std::size_t IdxFile::read_some(std::span<std::byte> out) {
  const std::size_t done = gzfread(out.data(), 1, out.size(), file_.get());
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_ERRNO) reject_file(fmt::format("cannot be read ({})", std::strerror(errno)));
  if (code == Z_BUF_ERROR) reject_file("is truncated");
  if (code != Z_OK) reject_file("is damaged: it does not decompress");
  return done;
}

IdxFile::IdxFile(std::filesystem::path path)
    : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe")) {
  if (!file_) reject_file(fmt::format("cannot be opened ({})", std::strerror(errno)));
  gzbuffer(file_.get(), 1 << 18);
  const auto next_word = [&] {
    std::array<std::byte, 4> big_endian{};
    if (read_some(big_endian) < big_endian.size()) reject_file("is truncated within its header");
    std::uint32_t word = 0;
    for (const std::byte byte : big_endian) word = word << 8 | static_cast<std::uint32_t>(byte);
    return word;
  };
  const std::uint32_t magic = next_word(), dimensions = magic & 0xff;
  if (magic >> 8 != 0x08 || dimensions == 0 || dimensions > most_dimensions) {
    reject_file("is not an IDX file of unsigned bytes");
  }
  double announced = 1;
  while (shape_.size() < dimensions)
    announced *= static_cast<double>(shape_.emplace_back(next_word()));
  if (announced == 0) reject_file("is empty");
  // Checked now, so that a wrong header cannot claim the node's memory.
  std::error_code error;
  const auto size = static_cast<double>(std::filesystem::file_size(path_, error));
  const double header = 4.0 * (1 + dimensions);
  if (error || header + announced > size * (gzdirect(file_.get()) != 0 ? 1 : best_deflate_ratio)) {
    reject_file(fmt::format("is truncated: its header announces {:.0f} bytes", announced));
  }
  bytes_ = static_cast<std::size_t>(announced);
}

void IdxFile::read(std::span<std::byte> values) {
  if (const std::size_t done = read_some(values); done < bytes_) {
    reject_file(fmt::format("is truncated: it has {} of {} bytes", done, bytes_));
  }
  // Reading on to the end also makes zlib verify its checksum.
  std::array<std::byte, 1> more{};
  if (read_some(more) > 0) reject_file("is longer than its header says");
}

}  // namespace hpsweep
