#include "core/checkpoint/checkpoint.hpp"

#include <fcntl.h>

#include "core/base/files.hpp"
#include "core/base/value.hpp"
#include "core/hdf5/file.hpp"

namespace hpsweep {
namespace {

constexpr std::int64_t format_version = 1;

Fingerprint fingerprint(const File& file, const std::function<void()>& on_progress) {
  constexpr std::uint64_t block_bytes = 1 << 20;
  const std::uint64_t size = file.size();
  Fingerprint print{size};
  for (std::uint64_t at = 0; at < size; at += block_bytes) {
    print.crc = crc32_of(file.read(at, std::min(block_bytes, size - at)), print.crc);
    if (on_progress) on_progress();
  }
  return print;
}

}  // namespace

Fingerprint write_checkpoint(const fs::path& path, const CheckpointLabel& label,
                             const std::function<void(StateWriter&)>& save,
                             const std::function<void()>& on_progress) {
  make_directories(path.parent_path());
  PendingFile pending(path);
  Hdf5File file(pending.temporary(), Hdf5File::Mode::create, {.on_progress = on_progress});
  file.set_attribute("/", "format_version", format_version);
  file.set_attribute("/", "trial", label.trial);
  file.set_attribute("/", "epoch", label.epoch);
  file.set_attribute("/", "params", to_json({label.params}));
  save(file);
  file.close();
  const Fingerprint print = fingerprint(File(pending.temporary(), O_RDONLY), on_progress);
  pending.commit_durably();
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
