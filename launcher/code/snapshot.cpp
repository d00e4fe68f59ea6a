#include "launcher/code/snapshot.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "launcher/code/git.hpp"
#include "launcher/code/project.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/file_events.hpp"

namespace hpsweep {
namespace {

constexpr const char *programs_folder = ".programs", *submitted_file = ".submitted";

struct SnapshotOrigin {
  std::string
      root;  // The digest of its path, which a variable may have given. Release 0.1 has the path.
  std::string commit;
  bool dirty = false;
  void fields(auto& visit) { visit(root, commit, dirty); }
};

SnapshotOrigin origin_of(const fs::path& snapshot) {
  return decode<SnapshotOrigin>(read_file(snapshot / layout::snapshot_origin).value());
}

fs::path copy_inside(const fs::path& snapshot, const fs::path& root) {
  return snapshot / (root.is_absolute() ? root.filename() : "project");
}

std::string digest_of_path(const fs::path& path) {
  return tracing::Digest().add(path.native()).text().data();
}

bool is_compiled(const fs::path& file) { return read_file(file, 4) == "\177ELF"; }

void copy_code(const fs::path& from, const fs::path& to) {
  make_directories(to.parent_path());
  std::error_code error;
  const auto modified = fs::last_write_time(from, error);
  fs::copy_file(from, to, error);
  if (error == std::errc::no_such_file_or_directory) return;  // It has just been deleted.
  if (error) fail_on_file("create", to, error.value());
  // Python takes a compiled module to be current if its source has the same size and second, so
  // each content gets a second of its own.
  const std::uint32_t shift = to.extension() == ".py" ? crc32_of(*digest_of(to)) % 3600 : 0;
  fs::last_write_time(to, modified - std::chrono::seconds(shift), error);
}

void add_files(const fs::path& folder, CodeFiles& files) {
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; it != end; it.increment(error)) {
    if (it->is_symlink(error) || it->path().extension() == ".pyc") continue;
    if (const auto digest = digest_of(*it)) files[name_in(folder, *it)] = *digest;
  }
}

CodeFiles files_in(const fs::path& snapshot, const fs::path& root) {
  CodeFiles files;
  add_files(copy_inside(snapshot, root), files);
  add_files(snapshot / programs_folder, files);
  return files;
}

// Those who cannot reach the project are not to read its copy either.
void restrict_like(const fs::path& root, const fs::path& snapshot) {
  using enum fs::perms;
  std::error_code not_supported;
  for (fs::path above = root; above.has_relative_path(); above = above.parent_path()) {
    const fs::perms granted = fs::status(above, not_supported).permissions();
    if ((granted & others_exec) != none) continue;
    const fs::perms denied = (granted & group_exec) != none ? others_all : others_all | group_all;
    fs::permissions(snapshot, denied, fs::perm_options::remove, not_supported);
  }
}

void link_neighbours(const fs::path& original, const fs::path& copy, const fs::path& snapshot) {
  int links_left = 1000;
  std::error_code error;
  for (fs::directory_iterator it(original, error), end; it != end && links_left-- > 0;
       it.increment(error)) {
    const fs::path name = it->path().filename();
    // A link to a folder above the snapshot would send scp -r round in circles.
    if (name.native().starts_with('.') || is_within(snapshot, *it) || !fs::is_directory(copy))
      continue;
    if (fs::is_symlink(copy / name, error) && fs::read_symlink(copy / name, error) != it->path())
      fs::remove(copy / name, error);  // The project has moved.
    fs::create_symlink(*it, copy / name, error);
  }
}

// The stored configs of the sweep, of its replays, and of the sweeps that --fresh has moved aside.
std::string configs_around(const fs::path& directory) {
  std::vector<fs::path> folders = list_directory(directory);
  for (const fs::path& folder : list_directory(directory.parent_path())) {
    if (folder.native().starts_with(directory.native())) folders.push_back(folder);
  }
  std::string text;
  for (const fs::path& folder : folders)
    text += read_file(folder / layout::config, Document::most_bytes).value_or("");
  return text;
}

fs::file_time_type modified_at(const fs::path& path) {
  std::error_code missing;
  return fs::last_write_time(path, missing);
}

fs::file_time_type taken_at(const fs::path& snapshot) {
  return modified_at(snapshot / layout::snapshot_origin);
}

std::vector<fs::path> snapshots_in(const fs::path& folder) {
  std::vector<fs::path> found = list_directory(folder);
  std::erase_if(found, [](const fs::path& it) { return !Snapshot(it).exists(); });
  return found;
}

// Those that no sweep's config and no recent batch script names.
std::vector<fs::path> without_users(std::vector<fs::path> snapshots, const fs::path& directory) {
  constexpr std::chrono::days longest_in_queue(30);
  const std::string configs = configs_around(directory);
  const auto oldest_submission = fs::file_time_type::clock::now() - longest_in_queue;
  std::erase_if(snapshots, [&](const fs::path& it) {
    return configs.find(it.filename().native()) != configs.npos ||
           modified_at(it / submitted_file) >= oldest_submission;
  });
  return snapshots;
}

}  // namespace

std::string hash_of(const CodeFiles& files) { return version_from(encode(files)); }

Snapshot Snapshot::take(const Config& config, const fs::path& root, const CodeFiles& files) {
  const CodeVersion version = version_of("", files, root);
  const std::string origin =
      encode(SnapshotOrigin{digest_of_path(root), version.commit, version.dirty});
  const fs::path snapshots = config.directory / layout::snapshots;
  const auto place_of = [&](const CodeFiles& code) {
    return Snapshot(snapshots / fmt::format("{}-{:08x}", hash_of(code), crc32_of(origin)));
  };
  if (Snapshot same = place_of(files); same.exists() && same.files() == files) return same;

  const fs::path unfinished = PendingFile(snapshots / "new").temporary();
  std::error_code error;
  try {
    const fs::path copy = copy_inside(unfinished, "");
    make_directories(copy);
    restrict_like(root, unfinished);
    for (const auto& [name, digest] : files) {
      const fs::path tree = is_compiled(root / name) ? unfinished / programs_folder : copy;
      copy_code(root / name, tree / name);
    }
    File(unfinished / layout::snapshot_origin, O_WRONLY | O_CREAT).write(origin);
    // A file may have been edited since it was listed.
    const CodeFiles copied = files_in(unfinished, "");
    Snapshot snapshot = place_of(copied);
    // A purge of scratch space leaves a snapshot's folders, and some of its files.
    if (is_there(snapshot.folder_) && (!snapshot.exists() || snapshot.files() != copied))
      fs::remove_all(snapshot.folder_, error);
    fs::rename(unfinished, snapshot.folder_, error);
    if (error && !snapshot.exists()) fail_on_file("create", snapshot.folder_, error.value());
    fs::remove_all(unfinished, error);  // If another job has been quicker.
    return snapshot;
  } catch (...) {
    fs::remove_all(unfinished, error);
    throw;
  }
}

bool Snapshot::exists() const {
  return !read_file(folder_ / layout::snapshot_origin).value_or("").empty();
}

std::string Snapshot::hash() const {
  return std::string(split(folder_.filename().native(), '-').front());
}

CodeFiles Snapshot::files() const { return files_in(folder_, origin_of(folder_).root); }

LaunchCode Snapshot::open(const Entry& entry) const {
  const SnapshotOrigin origin = origin_of(folder_);
  // The project keeps the folder that it had, also after a git init further up, unless it has
  // moved.
  fs::path root = entry_folder(entry);
  while (root.has_relative_path() && root != origin.root && digest_of_path(root) != origin.root)
    root = root.parent_path();
  return {.version = {hash(), origin.commit, origin.dirty},
          .root = root.has_relative_path() ? root : project_root(entry),
          .copy = copy_inside(folder_, origin.root)};
}

std::optional<fs::path> Snapshot::program(const fs::path& root, const std::string& name,
                                          bool link) const {
  if (name.starts_with('/')) return std::nullopt;
  const fs::path programs = folder_ / programs_folder;
  if (!is_there(programs / name)) {
    // A script runs from its own path while that is there, so that it finds its neighbours.
    const fs::path copy = copy_inside(folder_, origin_of(folder_).root) / name;
    const bool is_traced = tracing::is_source(name) || !copy.has_extension();
    const bool stands_in =
        is_there(copy) && (!is_traced || is_compiled(copy) || !is_there(root / name));
    return stands_in ? std::optional(copy) : std::nullopt;
  }
  for (fs::path above = name; link && !above.empty();) {
    above = above.parent_path();
    link_neighbours(root / above, programs / above, folder_);
  }
  return programs / name;
}

void Snapshot::note_submission() const {
  File::try_open(folder_ / submitted_file, O_WRONLY | O_CREAT | O_TRUNC);
}

void Snapshot::prune_others() const {
  constexpr std::size_t always_kept = 4;  // Other jobs may just have taken them.
  std::vector<fs::path> others = snapshots_in(folder_.parent_path());
  std::erase(others, folder_);
  if (others.size() <= always_kept) return;
  std::ranges::sort(others, std::greater(), taken_at);
  others.erase(others.begin(), others.begin() + always_kept);
  std::error_code not_ours;
  for (const fs::path& old : without_users(others, folder_.parent_path().parent_path()))
    fs::remove_all(old, not_ours);
}

std::vector<fs::path> unused_snapshots(const fs::path& directory) {
  std::vector<fs::path> snapshots = snapshots_in(directory / layout::snapshots);
  // A job that is just starting has taken its snapshot, and has yet to store its config.
  std::erase_if(snapshots, [launched = modified_at(directory / layout::config)](
                               const fs::path& it) { return taken_at(it) > launched; });
  return without_users(snapshots, fs::canonical(directory));
}

}  // namespace hpsweep
