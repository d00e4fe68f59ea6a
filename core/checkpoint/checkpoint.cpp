#include "core/checkpoint/checkpoint.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/base/shape.hpp"
#include "core/base/value.hpp"

namespace hpsweep {
namespace {

constexpr std::int64_t format_version = 1;

}  // namespace

CheckpointWriter::CheckpointWriter(fs::path path, CheckpointLabel label, CopyBuffer* buffer,
                                   std::function<void()> on_progress)
    : label_(std::move(label)),
      buffer_(buffer),
      on_progress_(std::move(on_progress)),
      pending_(std::move(path)) {}

Hdf5File& CheckpointWriter::file() {
  if (file_) return *file_;
  make_directories(pending_.temporary().parent_path());
  Hdf5File& file = file_.emplace(pending_.temporary(), Hdf5File::Mode::create,
                                 Hdf5File::Options{.on_progress = on_progress_});
  file.set_attribute("/", "format_version", format_version);
  file.set_attribute("/", "trial", label_.trial);
  file.set_attribute("/", "epoch", label_.epoch);
  file.set_attribute("/", "params", to_json({label_.params}));
  return file;
}

// Null if there is no room.
char* CheckpointWriter::place_for_copy(const std::string& key, const ArrayType& type) {
  if (on_progress_) on_progress_();
  char* place = buffer_ ? buffer_->allocate(byte_count(type)) : nullptr;
  if (place) copies_.push_back({key, type, place});
  return place;
}

void CheckpointWriter::write(const std::string& key, const ArrayType& type, const void* data) {
  char* place = place_for_copy(key, type);
  if (!place) return file().write(key, type, data);
  copy_in_parts(byte_count(type), [&](std::size_t offset, std::size_t count) {
    std::copy_n(static_cast<const char*>(data) + offset, count, place + offset);
    return true;
  });
}

void CheckpointWriter::write_fetched(const std::string& key, const ArrayType& type,
                                     const std::function<void(std::span<char>)>& fetch) {
  if (char* place = place_for_copy(key, type)) return fetch({place, byte_count(type)});
  fetched_.resize(byte_count(type));
  fetch(fetched_);
  file().write(key, type, fetched_.data());
}

Fingerprint CheckpointWriter::finish() {
  std::string().swap(fetched_);  // Training may go on now, and need the memory.
  for (const CopiedArray& array : copies_) file().write(array.key, array.type, array.data);
  file().close();
  const Fingerprint print = fingerprint(File(pending_.temporary(), O_RDONLY), on_progress_);
  pending_.commit_durably();
  return print;
}

void read_checkpoint(const fs::path& path, const Fingerprint& expected,
                     const std::function<void(StateReader&)>& load,
                     const std::function<void()>& on_progress) {
  const auto bytes = File::try_open(path, O_RDONLY);
  if (!bytes && errno != ENOENT) fail_on_file("read", path, errno);
  if (!bytes || fingerprint(*bytes, on_progress) != expected) {
    throw DamagedCheckpoint(fmt::format("the checkpoint {} is {}", path.string(),
                                        bytes ? "damaged: its checksum is wrong" : "missing"));
  }
  Hdf5File file(path, Hdf5File::Mode::read, {.on_progress = on_progress});
  if (const auto version = file.integer_attribute("format_version"); version > format_version) {
    fail(
        "{} has format {}, from a later release, and this one reads format {}; use a newer hpsweep",
        path.string(), version, format_version);
  }
  load(file);
}

}  // namespace hpsweep
