#include "launcher/code/snapshot.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/fields.hpp"
#include "launcher/code/git.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "sweep/config/placeholders.hpp"

namespace hpsweep {
namespace {

constexpr std::uintmax_t largest_copied_file = 1 << 20, largest_snapshot = 256 << 20;
constexpr std::size_t most_copied_files = 20'000, most_links_in_folder = 10'000;
constexpr const char* origin_file = ".origin";

struct SnapshotOrigin {
  std::string root, commit;
  bool dirty = false;
  void fields(auto& visit) { visit(root, commit, dirty); }
};

// The project keeps its name inside the snapshot, which leaves room for links to its neighbours.
fs::path copy_inside(const fs::path& snapshot, const fs::path& root) {
  return snapshot / (root.has_filename() ? root.filename() : "root");
}

std::set<fs::path> files_to_copy(const Config& config, const EntryFiles& files,
                                 const fs::path& root) {
  std::set<fs::path> chosen, folders;
  std::uintmax_t bytes = 0;
  const auto choose = [&](const fs::path& path, std::uintmax_t size) {
    if (chosen.insert(path).second) bytes += size;
    if (bytes <= largest_snapshot && chosen.size() <= most_copied_files) return;
    reject(
        "the code in {} is past a snapshot's limit of 256 MiB and 20,000 files; take the data out "
        "of git with git rm --cached, or set trial.snapshot = false",
        root.string());
  };
  for (const EntryFiles::Item& item : files.items) {
    if (!is_within(item.path, root)) continue;
    choose(item.path, item.bytes);
    folders.insert(item.path.parent_path());
  }
  std::vector<fs::path> others = tracked_files(root);
  for (const fs::path& folder : folders)
    std::ranges::copy_if(list_directory(folder), std::back_inserter(others), is_source_or_settings);
  const bool sweep_is_apart = !is_within(root, config.directory);
  for (const fs::path& path : others) {
    std::error_code gone;
    if (!fs::is_regular_file(fs::symlink_status(path, gone))) continue;
    if (sweep_is_apart && is_within(path, config.directory)) continue;
    if (const auto size = fs::file_size(path, gone); size <= largest_copied_file)
      choose(path, size);
  }
  return chosen;
}

// Returns the checksum, continued from `crc`.
std::uint32_t copy_one(const fs::path& from, const fs::path& to, std::uint32_t crc) {
  make_directories(to.parent_path());
  const File source(from, O_RDONLY), target(to, O_WRONLY | O_CREAT | O_TRUNC);
  for (std::uint64_t at = 0;;) {
    const std::string block = source.read(at, largest_copied_file);
    if (block.empty()) break;
    target.write(block);
    crc = crc32_of(block, crc);
    at += block.size();
  }
  fs::permissions(to, fs::status(from).permissions() | fs::perms::owner_write);
  return crc;
}

// Links all that was not copied, so that the copied code finds its data where the original does.
void link_the_rest(const fs::path& original, const fs::path& copy, const fs::path& snapshot) {
  const std::vector<fs::path> paths = list_directory(original);
  if (paths.size() > most_links_in_folder) {
    reject(
        "{} has more than 10,000 files beside the code, too many to link into a snapshot; move "
        "the data into a folder of its own, or set trial.snapshot = false",
        original.string());
  }
  for (const fs::path& path : paths) {
    const fs::path name = path.filename(), twin = copy / name;
    // With links to __pycache__ and .git, Python and git in the copy would write into the project.
    if (name == "__pycache__" || name == ".git" || path == snapshot.parent_path()) continue;
    std::error_code error;
    // A link to a folder above the snapshot would send scp -r round in circles.
    if (path == snapshot.parent_path().parent_path()) continue;
    if (is_within(snapshot, path)) fs::create_directory(twin, error);
    const fs::file_status status = fs::symlink_status(twin, error);
    if (fs::is_directory(status)) {
      link_the_rest(path, twin, snapshot);
    } else if (!fs::exists(status) || (fs::is_symlink(status) && fs::read_symlink(twin) != path)) {
      fs::remove(twin, error);  // The project has moved.
      fs::create_symlink(path, twin, error);
      if (error && error != std::errc::file_exists) fail_on_file("link", twin, error.value());
    }
  }
}

// Links the project's neighbours that the code mentions, so that a path such as ../data works.
void link_neighbours(const fs::path& root, const fs::path& snapshot, const EntryFiles& files) {
  for (const fs::path& path : list_directory(root.parent_path())) {
    std::error_code there_already;
    if (!is_within(snapshot, path) && files.mentions(path.filename().native()))
      fs::create_symlink(path, snapshot / path.filename(), there_already);
  }
}

}  // namespace

fs::path take_snapshot(const Config& config, const EntryFiles& files) {
  const fs::path root = project_root(config.trial.entry),
                 snapshots = config.directory / layout::snapshots;
  const std::set<fs::path> chosen = files_to_copy(config, files, root);
  const CodeVersion version = version_of(files, root);
  const std::string origin = encode(SnapshotOrigin{root, version.commit, version.dirty});

  const fs::path unfinished = PendingFile(snapshots / "new").temporary();
  std::error_code error;
  const auto remove_unfinished = [&] { fs::remove_all(unfinished, error); };
  try {
    make_directories(copy_inside(unfinished, root));
    std::uint32_t crc = crc32_of(origin);
    for (const fs::path& path : chosen) {
      crc = copy_one(path, copy_inside(unfinished, root) / path.lexically_relative(root),
                     crc32_of(path.native(), crc));
    }
    File(unfinished / origin_file, O_WRONLY | O_CREAT).write(origin);
    const fs::path snapshot = snapshots / fmt::format("{}-{:08x}", files.hash, crc);
    fs::rename(unfinished, snapshot, error);
    if (error && !fs::exists(snapshot)) fail_on_file("create", snapshot, error.value());
    remove_unfinished();  // If the same code has been copied before.
    return snapshot;
  } catch (...) {
    remove_unfinished();
    throw;
  }
}

void check_snapshot_size(const Config& config, const EntryFiles& files) {
  files_to_copy(config, files, project_root(config.trial.entry));
}

bool is_snapshot(const fs::path& folder) { return read_file(folder / origin_file).has_value(); }

std::string snapshot_hash(const fs::path& snapshot) {
  return std::string(split(snapshot.filename().native(), '-').front());
}

LaunchCode open_snapshot(const Config& config, const fs::path& snapshot, bool link) {
  const auto text = read_file(snapshot / origin_file);
  if (!text) {
    reject(
        "the snapshot {} is gone; submit a new script from hpsweep sbatch, or pass --set "
        "trial.snapshot=false to run the code as it now is",
        snapshot.string());
  }
  const auto origin = decode<SnapshotOrigin>(*text);
  const fs::path root_now = project_root(config.trial.entry);
  const bool has_moved = !is_within(root_now, origin.root) && !is_within(origin.root, root_now);
  LaunchCode code{.root = has_moved && !root_now.empty() ? root_now.string() : origin.root,
                  .copy = copy_inside(snapshot, origin.root)};
  if (link) link_the_rest(code.root, code.copy, snapshot);

  Config copied = config;
  use_code(copied.trial.entry, code);
  const EntryFiles files = find_entry_files(copied);
  if (link) link_neighbours(code.root, snapshot, files);
  code.version = {files.hash, origin.commit, origin.dirty};
  code.runs_in_copy = files.needs_working_directory;
  return code;
}

void use_code(Entry& entry, const LaunchCode& code) {
  entry.code = code;
  if (code.copy.empty()) return;
  entry.plugin = in_snapshot(entry, entry.plugin);
  entry.module = in_snapshot(entry, entry.module);
  for (std::size_t position = 0; position < entry.command.size(); ++position) {
    // The original may be gone by now, so an absolute path is looked for in the copy first.
    const std::string written = entry.command[position];
    if (const auto text = fixed_text(written))
      entry.command[position] = literal_template(in_snapshot(entry, *text).native());
    const auto file = file_named_by(entry, position);
    entry.command[position] = file ? literal_template(file->native()) : written;
  }
  if (const auto cwd = fixed_text(entry.cwd); cwd && code.runs_in_copy)
    entry.cwd = literal_template(in_snapshot(entry, *cwd).native());
}

std::string python_path_in_snapshot(const Entry& entry, std::string_view python_path) {
  const fs::path copy = entry.code.copy, cwd = fixed_text(entry.cwd).value_or("");
  std::vector<std::string> folders;
  for (const std::string_view folder : split(python_path, ':')) {
    if (folder.empty()) continue;
    const fs::path whole = (cwd / folder / "").lexically_normal().parent_path();
    folders.push_back(in_snapshot(entry, whole));
  }
  // PYTHONPATH comes before the path that pip install -e has added.
  std::error_code unknown;
  if (fs::exists(copy / "pyproject.toml", unknown) || fs::exists(copy / "setup.py", unknown))
    folders.push_back(fs::is_directory(copy / "src", unknown) ? copy / "src" : copy);
  return join(folders, ":");
}

}  // namespace hpsweep
