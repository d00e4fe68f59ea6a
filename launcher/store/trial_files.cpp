#include "launcher/store/trial_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/error.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/manifest.hpp"

namespace hpsweep {
namespace {

void sync_tree(const fs::path& path) {
  if (fs::is_directory(path)) {
    for (const auto& entry : fs::recursive_directory_iterator(path)) {
      if (entry.is_regular_file() || entry.is_directory()) File(entry.path(), O_RDONLY).sync();
    }
  }
  File(path, O_RDONLY).sync();
  sync_directory(path.parent_path());
}

// Rank 0's note is named for its checkpoint, since a checkpoint that has been held is adopted only
// at a later report. Without that note, the others' are of no use.
void adopt_notes(const fs::path& written, const fs::path& checkpoint, const fs::path& kept) {
  // An earlier checkpoint may have had the same name.
  with_retries([&] { fs::remove_all(kept); });
  const fs::path first = written / first_note_name(checkpoint);
  if (!fs::exists(first)) return;
  make_directories(kept);
  with_retries([&] { fs::rename(first, kept / layout::first_note); });
  std::error_code gone;  // A rank that has gone on may have deleted its note.
  for (const fs::path& note : fs::directory_iterator(written, gone)) {
    if (note.filename().native().starts_with("rank"))
      fs::rename(note, kept / note.filename(), gone);
  }
  fs::remove(written, gone);
  sync_tree(kept);
}

}  // namespace

std::string first_note_name(const fs::path& checkpoint) {
  return fmt::format("{}-{:08x}", layout::first_note,
                     crc32_of(fs::weakly_canonical(checkpoint).native()));
}

Checkpoint adopt_checkpoint(const Config& config, TrialId trial, const fs::path& path) {
  const fs::path own = config.directory / layout::trial_directory(trial);
  std::error_code unknown;
  const fs::path real = fs::weakly_canonical(path, unknown);
  const fs::path inside = real.lexically_relative(fs::weakly_canonical(own, unknown));
  // hpsweep deletes a checkpoint once nothing needs it, so it accepts none outside that directory.
  if (inside.empty() || inside == "." || *inside.begin() == "..") {
    fail("the checkpoint {} is not under the trial's directory; save it in {}", path.string(),
         own.string());
  }
  if (!fs::exists(real, unknown))
    fail("the checkpoint {} does not exist; save it before the report", path.string());
  std::string file = layout::trial_directory(trial) / inside;
  // A command does not wait at its report, so it may have put small files into the folder since.
  constexpr std::uint64_t small_bytes = 1 << 20;
  const Entry& entry = config.trial.entry;
  const bool may_have_grown = entry.kind == Entry::Kind::command && entry.checkpoint.empty() &&
                              fs::is_directory(real, unknown);
  const std::uint32_t crc =
      write_manifest(config.directory, file, may_have_grown ? small_bytes : 0);
  sync_tree(real);
  adopt_notes(own / layout::new_notes, real, notes_of(config.directory, file));
  return {.file = std::move(file), .crc = crc};
}

void sync_file_system(const fs::path& directory) {
  if (::syncfs(File(directory, O_RDONLY).descriptor()) != 0) fail_on_file("sync", directory, errno);
}

// torch.distributed.checkpoint writes that index, with which it can cut its shards anew.
bool has_file_for_each_rank(const fs::path& checkpoint) {
  std::error_code unknown;
  return fs::is_directory(checkpoint, unknown) && !fs::exists(checkpoint / ".metadata", unknown);
}

bool means_full_disk(std::error_code error) {
  // A plugin may have another copy of the C++ library, whose categories equal none of this one's.
  const std::string_view category = error.category().name();
  return (category == "generic" || category == "system") &&
         (error.value() == ENOSPC || error.value() == EDQUOT);
}

std::optional<std::string> why_disk_is_full(const fs::path& directory) {
  try {
    const PendingFile probe(directory / "space");
    const File file(probe.temporary(), O_WRONLY | O_CREAT | O_TRUNC);
    file.write(std::string(16 << 10, '?'));
    file.sync();
  } catch (const OutOfSpace& error) {
    return error.what();
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace hpsweep
