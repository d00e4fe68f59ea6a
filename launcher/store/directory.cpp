#include "launcher/store/directory.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "core/base/checkpoint_files.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/manifest.hpp"
#include "launcher/store/paths.hpp"

namespace hpsweep {
namespace {

fs::path unused_name_beside(const fs::path& directory) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", ::localtime_r(&now, &local));
  const std::string stem = fmt::format("{}.{}", directory.string(), stamp.data());
  fs::path name = stem;
  for (int count = 2; is_there(name); ++count) name = fmt::format("{}-{}", stem, count);
  return name;
}

void move_entry(const fs::path& name, const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (is_there(from / name)) fs::rename(from / name, to / name, error);
  if (error) fail_on_file("move", from / name, error.value());
}

// Whether the user's own files are in it too, as with sweep.directory = ".". Those must not move.
bool holds_project(const fs::path& directory) {
  std::error_code unknown;
  if (fs::equivalent(directory, ".", unknown)) return true;
  return std::ranges::any_of(list_directory(directory), [](const fs::path& path) {
    return path.extension() == ".toml" && path.filename() != layout::config &&
           path.filename() != layout::best;
  });
}

// The directory itself stays, with its lock: it may be a mount point or a link.
fs::path move_sweep_aside(const fs::path& directory) {
  fs::path aside = unused_name_beside(fs::canonical(directory));
  make_directories(aside);
  const auto move = [&](const fs::path& name) { move_entry(name, directory, aside); };
  const bool everything = is_there(directory / layout::journal) && !holds_project(directory);
  // The journal first: a kill then never leaves it without its checkpoints.
  move(layout::journal);
  for (const char* name : layout::filled) move(name);
  for (const fs::path& path : everything ? list_directory(directory) : std::vector<fs::path>{}) {
    // snapshots/ stays, since this job and queued ones may run code from it. jobs/ stays, since the
    // other tasks of this array may have begun to connect.
    if (path.filename() != layout::lock && path.filename() != layout::snapshots &&
        path.filename() != layout::jobs && !PendingFile::is_temporary(path))
      move(path.filename());
  }
  for (const char* name : layout::replaced) move(name);
  return aside;
}

// The file by which a starting job checks that its nodes see the same directory.
bool is_probe(const fs::path& path) { return path.filename().string().starts_with(".probe-"); }

// Saves the results that the journal lacks. A resume would otherwise write over their tables and
// delete their checkpoints.
fs::path set_aside_unknown_work(const fs::path& directory, const Recovery::Plan& plan) {
  fs::path aside = unused_name_beside(directory / "unjournalled");
  make_directories(aside / layout::checkpoints);
  for (const std::string& file : plan.unknown) {
    move_entry(parts_folder(layout::checkpoint(file)), directory, aside);
    move_entry(layout::checkpoint(file), directory, aside);
  }
  for (const char* name : {layout::trials_csv, layout::metrics_csv, layout::results, layout::best,
                           layout::damaged_journal}) {
    move_entry(name, directory, aside);
  }
  return aside;
}

}  // namespace

SweepDirectory::SweepDirectory(Study& study, std::unique_ptr<DirectoryLock> lock, Opening opening)
    : path_(study.config().directory),
      lock_(std::move(lock)),
      keep_alive_(std::move(opening.keep_alive)) {
  const auto& note = opening.note;
  // A frozen leader could wake and rename one of its temporary files over the journal or a table.
  for (const fs::path& path : list_directory(path_)) {
    std::error_code gone;
    if (PendingFile::is_temporary(path) && !is_probe(path)) fs::remove(path, gone);
  }
  if (lock_->was_broken() && is_there(path_ / layout::journal))
    replace_journal(path_ / layout::journal);
  if (opening.fresh && (is_there(path_ / layout::journal) || is_there(path_ / layout::trials_csv) ||
                        is_there(path_ / layout::checkpoints))) {
    note("moved the earlier sweep to " + move_sweep_aside(path_).string());
  }
  const auto [end, plan] = read_for_resume(
      study.config(), study.history(),
      [&](const Record& it) {
        study.replay(it);
        keep_alive_();
      },
      opening.others_run);
  if (end.tail_is_damaged) {
    note(fmt::format("the last lines of {} are damaged; dropping them, and doing their work again",
                     (path_ / layout::journal).string()));
  }
  if (plan.missing_epochs > 0) {
    note(fmt::format(
        "the journal lacks {}, which will be trained again; the tables and checkpoints that had "
        "them are now in {}",
        count_of(plan.missing_epochs, "epoch"), set_aside_unknown_work(path_, plan).string()));
  }
  journal_.emplace(path_, end, lock_->check());

  spared_ = plan.spared;
  std::vector<std::string> unneeded = plan.unneeded;
  std::erase_if(unneeded, [&](const std::string& file) {
    const fs::path checkpoint = path_ / layout::checkpoint(file);
    return !is_there(checkpoint) && !is_there(parts_folder(checkpoint));
  });
  if (!unneeded.empty()) await_sync();
  for (const std::string& file : unneeded) {
    delete_checkpoint(file);
    keep_alive_();
  }
  std::vector<fs::path> leftovers;
  for (const char* folder : {layout::checkpoints, layout::logs}) {
    if (opening.others_run) break;
    std::ranges::copy_if(list_directory(path_ / folder), std::back_inserter(leftovers),
                         PendingFile::is_temporary);
  }
  remove_when_synced(leftovers);
}

// Replaces the journal with a copy. The last leader may be frozen with the journal open, and if it
// wakes it then appends to a file that has no name.
void SweepDirectory::replace_journal(const fs::path& source) {
  constexpr std::uint64_t block_bytes = 1 << 20;
  const File journal(source, O_RDONLY);
  PendingFile pending(path_ / layout::journal);
  const File& copy = pending.create();
  for (std::uint64_t at = 0, size = journal.size(); at < size; at += block_bytes) {
    copy.write(journal.read(at, std::min(block_bytes, size - at)));
    keep_alive_();
  }
  // If this job freezes after this check, the next leader deletes the copy, and the commit fails.
  lock_->renew_now();
  pending.commit_durably();
}

bool SweepDirectory::restore_deleted_journal() {
  if (lost() || is_there(path_ / layout::journal)) return false;
  lock_->renew_now();  // A launch with --fresh may have moved it.
  replace_journal(fmt::format("/proc/self/fd/{}", journal_->descriptor()));
  return true;
}

void SweepDirectory::remove_strays(const History& history) const {
  const std::vector<std::string> files = list_checkpoints(path_);
  for (const std::string& file : files) {
    if (PendingFile::is_temporary(file)) delete_checkpoint(file);
  }
  for (const std::string& file : stray_checkpoints(history, files, spared_))
    delete_checkpoint(file);
}

void SweepDirectory::await_sync() {
  journal_->start_sync();
  while (!journal_->syncer().wait(0.1)) keep_alive_();  // The start-up alarm bounds this.
  journal_->syncer().rethrow();
}

void SweepDirectory::remove_when_synced(const std::vector<fs::path>& paths) {
  if (paths.empty()) return;
  await_sync();
  for (const fs::path& path : paths) {
    std::error_code gone;
    fs::remove_all(path, gone);
    keep_alive_();
  }
}

void SweepDirectory::begin_launch(const std::string& config_text) {
  for (const char* folder : {layout::crashes, layout::requests}) {
    if (is_there(path_ / folder)) remove_when_synced({path_ / folder});
  }
  if (read_file(path_ / layout::config, config_text.size() + 1) != config_text)
    replace_file(path_ / layout::config, config_text);
}

void SweepDirectory::write_journal() {
  if (!journal_->has_unwritten()) return;
  lock_->renew();
  journal_->write();
}

void SweepDirectory::poll() {
  lock_->renew();
  try {
    journal_->poll();
  } catch (const Error&) {
    lock_->renew_now();  // The syncer may have been the first to find the lock lost.
    throw;
  }
}

void SweepDirectory::delete_checkpoint(const std::string& file) const {
  CheckpointDeletion(path_, file)();
}

}  // namespace hpsweep
