#include "core/checkpoint/array_file_writer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <cerrno>
#include "core/base/fields.hpp"
#include "core/checkpoint/fletcher.hpp"

namespace hpsweep {
namespace {

const File& create_with_folder(PendingFile& pending) {
  with_retries([&] { make_directories(pending.temporary().parent_path()); });
  return pending.create();
}

}  // namespace

ArrayFileWriter::ArrayFileWriter(const fs::path& path, std::function<void()> on_progress)
    : on_progress_(std::move(on_progress)), pending_(path), file_(create_with_folder(pending_)) {}

void ArrayFileWriter::write(const std::string& key, const ArrayType& type,
                            const ArrayBytes& array) {
  IndexedArray entry{type};
  if (type.shape.empty()) {
    entry.scalar.resize(size_of(type.dtype));
    array(0, entry.scalar);
    outline_.add_scalar(key, type.dtype, entry.scalar.data());
  } else {
    for (std::size_t offset = 0; const Hdf5Outline::Chunk& chunk : outline_.add_array(key, type)) {
      on_progress_();
      entry.chunks.push_back(write_chunk(chunk, array, offset));
      offset += chunk.bytes;
    }
  }
  index_.emplace(key, std::move(entry));
}

IndexedChunk ArrayFileWriter::write_chunk(const Hdf5Outline::Chunk& chunk, const ArrayBytes& array,
                                          std::size_t offset) {
  std::uint32_t checksum = 0;
  const std::span<char> place = chunks_.place(chunk.address, chunk.padded_bytes + sizeof checksum);
  std::ranges::fill(place.subspan(chunk.bytes), 0);
  Fletcher32 fletcher;
  Fingerprint stored;
  for (std::size_t at = 0; at < chunk.padded_bytes; at += cached_bytes) {
    if (at < chunk.bytes)
      array(offset + at, place.subspan(at, std::min(cached_bytes, chunk.bytes - at)));
    const std::string_view block(&place[at], std::min(cached_bytes, chunk.padded_bytes - at));
    fletcher.append(block);
    stored.append(block);
  }
  checksum = fletcher.value();
  std::memcpy(&place[chunk.padded_bytes], &checksum, sizeof checksum);
  stored.append({&place[chunk.padded_bytes], sizeof checksum});
  return {chunk.address, chunk.bytes, stored};
}

void ArrayFileWriter::write_outline_until(std::uint64_t end, Fingerprint& so_far) {
  while (so_far.bytes < end) {
    on_progress_();
    const std::string bytes =
        outline_.read(so_far.bytes, std::min<std::uint64_t>(cached_bytes, end - so_far.bytes));
    write_at(file_, so_far.bytes, bytes);
    so_far.append(bytes);
  }
}

Fingerprint ArrayFileWriter::write_outline_and_index(std::uint64_t hdf5_bytes) {
  Fingerprint print;
  for (const IndexedChunk& chunk : chunks_in(index_)) {
    write_outline_until(chunk.address, print);
    print.append(chunk.stored);
  }
  write_outline_until(hdf5_bytes, print);

  const IndexTrailer trailer{print.bytes, print.crc};
  const std::string tail =
      encode(index_).append(reinterpret_cast<const char*>(&trailer), sizeof trailer);
  write_at(file_, print.bytes, tail);
  print.append(tail);
  return print;
}

void ArrayFileWriter::read_back(const Fingerprint& print) const {
  const File written(pending_.temporary(), O_RDONLY);
  ::posix_fadvise(written.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
  if (fingerprint(written, 0, print.bytes, on_progress_) != print)
    fail_on_file("write", file_.path(), EIO);
}

Fingerprint ArrayFileWriter::commit() {
  const std::uint64_t hdf5_bytes = outline_.close();
  Fingerprint print;
  chunks_.finish([&] { print = write_outline_and_index(hdf5_bytes); });
  if (chunks_.has_had_error()) read_back(print);
  pending_.commit();
  with_retries([this] { sync_directory(file_.path().parent_path()); });
  return print;
}

}  // namespace hpsweep
