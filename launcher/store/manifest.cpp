#include "launcher/store/manifest.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/checkpoint_files.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"

namespace hpsweep {
namespace {

fs::path manifest_path(const fs::path& directory, const std::string& file) {
  // The name is trials/<N>/ and a path of any length.
  return directory / layout::manifests /
         fmt::format("{}-{:08x}", split(file, '/').at(1), crc32_of(file));
}

std::string read_manifest(const fs::path& directory, const std::string& file) {
  constexpr std::size_t most_bytes = 64 << 20;
  return read_file(manifest_path(directory, file), most_bytes).value_or("");
}

// The checkpoint and all that is in it, each folder before its contents. Links are not followed.
std::vector<fs::path> entries_of(const fs::path& checkpoint) {
  std::vector<fs::path> entries{checkpoint};
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(checkpoint, error))) return entries;
  for (fs::recursive_directory_iterator entry(checkpoint, error), end; !error && entry != end;
       entry.increment(error))
    entries.push_back(entry->path());
  return entries;
}

// A line that changes when the entry does. Nothing for a file that is too small or cannot be read.
std::optional<std::string> stamp_of(const fs::path& directory, const fs::path& entry,
                                    std::uint64_t least_bytes) {
  const std::uint32_t name = crc32_of(entry.lexically_relative(directory).native());
  std::error_code error;
  const fs::file_status status = fs::symlink_status(entry, error);
  if (fs::is_directory(status)) return fmt::format("{:08x} folder", name);
  if (fs::is_symlink(status))
    return fmt::format("{:08x} link {:08x}", name,
                       crc32_of(fs::read_symlink(entry, error).native()));
  // Opening the file makes NFS ask its server, which a stat alone does not.
  const auto file = fs::is_regular_file(status) ? File::try_open(entry, O_RDONLY) : std::nullopt;
  struct stat facts{};
  if (!file || ::fstat(file->descriptor(), &facts) != 0 ||
      std::cmp_less(facts.st_size, least_bytes))
    return std::nullopt;
  // Lustre's times are in whole seconds, so a rewrite can keep both the time and the size.
  constexpr std::uint64_t end_bytes = 16 << 10;
  const auto size = static_cast<std::uint64_t>(facts.st_size);
  try {
    const std::uint32_t ends = crc32_of(file->read(size - std::min(size, end_bytes), end_bytes),
                                        crc32_of(file->read(0, end_bytes)));
    return fmt::format("{:08x} {} {}.{:09} {:08x}", name, size, facts.st_mtim.tv_sec,
                       facts.st_mtim.tv_nsec, ends);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

fs::path notes_of(const fs::path& directory, const std::string& file) {
  return manifest_path(directory, file) += ".notes";
}

// It is not synced: a manifest that is lost or torn only spares files.
std::uint32_t write_manifest(const fs::path& directory, const std::string& file,
                             std::uint64_t least_bytes) {
  std::string lines;
  for (const fs::path& entry : entries_of(directory / file)) {
    if (const auto stamp = stamp_of(directory, entry, least_bytes)) lines += *stamp + '\n';
  }
  with_retries([&] {
    make_directories(directory / layout::manifests);
    File(manifest_path(directory, file), O_WRONLY | O_CREAT | O_TRUNC).write(lines);
  });
  return crc32_of(lines);
}

CheckpointDeletion::CheckpointDeletion(fs::path directory, std::string file,
                                       std::uint32_t manifest_crc)
    : directory_(std::move(directory)), file_(std::move(file)), manifest_crc_(manifest_crc) {
  if (manifest_crc_ == 0 && Checkpoint{.file = file_}.is_users())
    manifest_crc_ = crc32_of(read_manifest(directory_, file_));
}

void CheckpointDeletion::operator()() const {
  const fs::path checkpoint = directory_ / layout::checkpoint(file_);
  if (!Checkpoint{.file = file_}.is_users()) return remove_checkpoint(checkpoint);
  std::error_code stays;
  const std::string manifest = read_manifest(directory_, file_);
  if (crc32_of(manifest) != manifest_crc_) return;
  const auto lines = split(manifest, '\n');
  const std::set<std::string_view> reported(lines.begin(), lines.end());
  const std::vector<fs::path> entries = entries_of(checkpoint);
  // A folder is removed only if that has left it empty.
  for (const fs::path& entry : std::views::reverse(entries)) {
    const auto stamp = stamp_of(directory_, entry, 0);
    if (stamp && reported.contains(*stamp)) fs::remove(entry, stays);
  }
  if (read_manifest(directory_, file_) != manifest) return;
  fs::remove_all(notes_of(directory_, file_), stays);
  fs::remove(manifest_path(directory_, file_), stays);
}

}  // namespace hpsweep
