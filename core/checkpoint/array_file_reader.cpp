#include "core/checkpoint/array_file_reader.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/base/fields.hpp"
#include "core/base/shape.hpp"
#include "core/checkpoint/direct_io.hpp"
#include "core/checkpoint/parallel.hpp"
#include "core/hdf5/shapes.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t large_chunk_bytes = 256 << 10;

File open_stored(const fs::path& path) {
  auto file = File::try_open(path, O_RDONLY);
  if (file) return std::move(*file);
  if (errno != ENOENT) fail_on_file("read", path, errno);
  throw DamagedCheckpoint(fmt::format("the checkpoint {} is missing", path.string()));
}

void expect_print(const fs::path& path, const Fingerprint& found, const Fingerprint& expected) {
  if (found != expected) throw_damaged(path);
}

}  // namespace

void throw_damaged(const fs::path& path) {
  throw DamagedCheckpoint(
      fmt::format("the checkpoint {} is damaged: its checksum is wrong", path.string()));
}

std::optional<ArrayFileReader> ArrayFileReader::open(const fs::path& path,
                                                     const Fingerprint& expected, Tools& tools) {
  const File file = open_stored(path);
  IndexTrailer trailer;
  if (file.size() != expected.bytes || expected.bytes < sizeof trailer) return std::nullopt;
  const std::uint64_t index_end = expected.bytes - sizeof trailer;
  file.read(index_end, sizeof trailer).copy(reinterpret_cast<char*>(&trailer), sizeof trailer);
  if (trailer.format != IndexTrailer::this_format || trailer.hdf5_bytes > index_end)
    return std::nullopt;
  const Fingerprint hdf5{trailer.hdf5_bytes, trailer.hdf5_crc};
  Fingerprint whole = hdf5;
  whole.append(fingerprint(file, hdf5.bytes, expected.bytes, tools.on_progress));
  if (whole != expected) return std::nullopt;
  return ArrayFileReader(path, hdf5,
                         decode<ArrayIndex>(file.read(hdf5.bytes, index_end - hdf5.bytes)), tools);
}

void ArrayFileReader::verify_whole(const fs::path& path, const Fingerprint& expected,
                                   Tools& tools) {
  const File file = open_stored(path);
  expect_print(path, fingerprint(file, 0, file.size(), tools.on_progress), expected);
}

void ArrayFileReader::verify_outline() const {
  const File file = open_stored(path_);
  Fingerprint print;
  for (const IndexedChunk& chunk : chunks_in(index_)) {
    if (chunk.bytes < large_chunk_bytes) continue;
    print.append(fingerprint(file, print.bytes, chunk.address, tools_->on_progress));
    print.append(chunk.stored);
  }
  print.append(fingerprint(file, print.bytes, hdf5_.bytes, tools_->on_progress));
  expect_print(path_, print, hdf5_);
}

const ArrayType& ArrayFileReader::type_of(const std::string& key) const {
  return index_.at(key).type;
}

void ArrayFileReader::read(const std::string& key, std::size_t begin, std::size_t end, Cache cache,
                           const ArraySink& sink) const {
  const IndexedArray& array = index_.at(key);
  if (array.type.shape.empty()) return sink(0, array.scalar);
  std::vector<std::pair<std::size_t, IndexedChunk>> wanted;
  for (std::size_t offset = 0; const IndexedChunk& chunk : array.chunks) {
    if (offset < end && offset + chunk.bytes > begin) wanted.emplace_back(offset, chunk);
    offset += chunk.bytes;
  }
  if (wanted.empty()) return;
  const File file = open_stored(path_);
  if (cache == Cache::bypass && array.chunks[0].bytes >= large_chunk_bytes)
    bypass_cache(file, true);
  // One thread more than there are CPUs keeps the disk busy too.
  const std::size_t threads = wanted.size() == 1 ? 1 : copying_threads() + 1;
  while (tools_->scratch.size() < threads)
    tools_->scratch.emplace_back(largest_chunk_bytes + (2 << 20));
  in_parallel(wanted.size(), threads, [&](std::size_t index, std::size_t thread) {
    tools_->on_progress();
    const auto& [offset, chunk] = wanted[index];
    const std::string_view stored =
        read_blocks(file, chunk.address, chunk.stored.bytes, tools_->scratch[thread]);
    expect_print(path_, fingerprint(stored), chunk.stored);
    sink(offset, stored.substr(0, chunk.bytes));
  });
}

std::string ArrayFileReader::read_text(const std::string& key) const {
  std::string text(byte_count(type_of(key)), '\0');
  read(key, 0, text.size(), Cache::use, sink_at(text.data()));
  return text;
}

}  // namespace hpsweep
