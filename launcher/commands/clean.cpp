#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "core/base/checkpoint_files.hpp"
#include "core/base/text.hpp"
#include "launcher/code/snapshot.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/store/journal_writer.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/manifest.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/store/resume.hpp"
#include "launcher/store/status.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/results.hpp"
#include "sweep/study/cleaning.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

// Links are not followed.
std::uint64_t bytes_under(const fs::path& path) {
  std::error_code gone;
  const fs::file_status status = fs::symlink_status(path, gone);
  if (fs::is_regular_file(status)) {
    const std::uint64_t size = fs::file_size(path, gone);
    return gone ? 0 : size;
  }
  std::uint64_t bytes = 0;
  for (const fs::path& entry :
       fs::is_directory(status) ? list_directory(path) : std::vector<fs::path>())
    bytes += bytes_under(entry);
  return bytes;
}

std::string size_text(double bytes) {
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (bytes < 999.5) return fmt::format("{:.3g} {}", bytes, unit);
    bytes /= 1000;
  }
  return fmt::format("{:.1f} TB", bytes);
}

void delete_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (error) fail_on_file("delete", path, error.value());
}

class Cleaning {
 public:
  // The lock keeps a job from resuming a trial that is about to lose its files. If it is not to
  // `write`, it only deletes.
  Cleaning(const Arguments& arguments, bool writes)
      : arguments_(arguments),
        directory_(arguments.directory),
        writes_(writes),
        runs_(find_leader(directory_) || possible_owner(directory_)) {
    if (!is_there(directory_ / layout::journal)) read_sweep(directory_);  // It has the message.
    if (!writes_) return;
    delete_tree(bin());  // If an earlier command was cut off.
    const auto ignore = [](const std::string& /*note*/) {};
    if (!runs_) lock_ = LockWatch(directory_, ignore, std::make_shared<DiskTimer>()).take();
  }

  // Returns the summary.
  std::string run() {
    const StoredSweep sweep =
        read_sweep(directory_, [&](const Record&, const History&) { renew(); });
    Config stored = read_stored_config(sweep.history.jobs().last_launch()->config);
    stored.directory = directory_;
    History history(stored.objective);
    // This refuses a journal that is behind the tables, and so may not know the best trials.
    const auto replay = [&](const Record& record) {
      history.apply(record);
      renew();
    };
    const auto [end, recovery] = read_for_resume(stored, history, replay, runs_);
    plan_ = plan_cleaning(sweep.config, history, arguments_.keep, runs_);
    list_paths();
    if (!runs_) list_leftovers(recovery.unneeded);
    if (writes_) {
      if (!plan_.records.empty() || !checkpoints_.empty()) record_releases(end, stored, history);
      move_to_bin();
    }
    lock_.reset();  // Deleting can take long, and no job need wait for it.
    const std::uint64_t bytes = arguments_.dry_run ? print_paths() : delete_paths();
    return summary(bytes, stored.keep);
  }

 private:
  [[nodiscard]] fs::path bin() const { return directory_ / layout::trials / ".deleted"; }

  void renew() {
    if (lock_) lock_->renew();
  }

  void await(BackgroundQueue& queue) {
    while (!queue.wait(0.1)) renew();
    queue.rethrow();
  }

  void list_paths() {
    for (const Record& record : plan_.records) {
      if (const auto* released = std::get_if<Released>(&record)) checkpoints_.push_back(*released);
    }
    for (const TrialId trial : plan_.folders) {
      const fs::path folder = directory_ / layout::trial_directory(trial);
      if (is_there(folder)) folders_.push_back(folder);
      renew();
    }
    // A job that has joined may run another snapshot than the one that the config names.
    if (!runs_) snapshots_ = unused_snapshots(directory_);
  }

  // A job that was killed may have released checkpoints without deleting them.
  void list_leftovers(const std::vector<std::string>& files) {
    for (const std::string& file : files) {
      const fs::path path = directory_ / layout::checkpoint(file);
      if (!Checkpoint{.file = file}.is_users() && (is_there(path) || is_there(parts_folder(path))))
        checkpoints_.push_back({.file = file});
    }
  }

  // hpsweep's own. The others lie in the trials' folders.
  [[nodiscard]] std::vector<fs::path> checkpoint_paths() const {
    std::vector<fs::path> paths;
    for (const Released& it : checkpoints_) {
      if (Checkpoint{.file = it.file}.is_users()) continue;
      paths.push_back(directory_ / layout::checkpoint(it.file));
      if (is_there(parts_folder(paths.back()))) paths.push_back(parts_folder(paths.back()));
    }
    return paths;
  }

  // As in a sweep, nothing is deleted until the journal on the disk has released it.
  void record_releases(const JournalEnd& end, const Config& config, History& history) {
    JournalWriter journal(directory_, end, lock_->check());
    journal.add_without_deleting(plan_.records);
    journal.start_sync();
    await(journal.syncer());
    if (!plan_.best.empty()) return;
    // best.toml and results.h5 name the winner's checkpoint.
    for (const Record& record : plan_.records) history.apply(record);
    history.pause_running();
    Results results(config, history, lock_->check());
    results.finish();
    await(results.writer());
  }

  void move_to_bin() {
    if (!folders_.empty()) make_directories(bin());
    for (const fs::path& folder : folders_) {
      std::error_code error;
      fs::rename(folder, bin() / folder.filename(), error);
      if (error) fail_on_file("move", folder, error.value());
      renew();
    }
  }

  [[nodiscard]] std::uint64_t print_paths() const {
    std::uint64_t bytes = 0;
    for (const auto& paths : {checkpoint_paths(), folders_, snapshots_}) {
      for (const fs::path& path : paths) {
        const std::uint64_t own = bytes_under(path);
        write_out(fmt::format("{:>8}  {}\n", size_text(own), path.string()));
        bytes += own;
      }
    }
    return bytes;
  }

  [[nodiscard]] std::uint64_t delete_paths() const {
    std::uint64_t bytes = 0;
    for (const auto& paths :
         {checkpoint_paths(), writes_ ? std::vector{bin()} : folders_, snapshots_}) {
      for (const fs::path& path : paths) {
        bytes += bytes_under(path);
        delete_tree(path);
      }
    }
    // For the manifests of the trials' own checkpoints.
    for (const Released& it : checkpoints_) CheckpointDeletion(directory_, it.file, it.crc)();
    return bytes;
  }

  [[nodiscard]] std::string summary(std::uint64_t bytes, std::int64_t configs_keep) const {
    std::string text = fmt::format(
        "{} {}, the folders of {}, and {}: {}.\n", arguments_.dry_run ? "Would delete" : "Deleted",
        count_of(std::ssize(checkpoints_), "checkpoint"), count_of(std::ssize(folders_), "trial"),
        count_of(std::ssize(snapshots_), "snapshot"), size_text(bytes));
    constexpr std::size_t most_named = 10;
    const auto named = std::span(plan_.best).first(std::min(most_named, plan_.best.size()));
    if (!named.empty()) {
      text +=
          fmt::format("Kept as the best: {} ({}{}).\n", count_of(std::ssize(plan_.best), "trial"),
                      fmt::join(named, ", "), named.size() < plan_.best.size() ? ", ..." : "");
    }
    if (!arguments_.keep && configs_keep >= most_trials)
      text += "checkpoint.keep is \"all\"; to keep fewer, pass --keep K.\n";
    if (plan_.set_back > 0)
      text += fmt::format("Without a checkpoint, a retry starts from the beginning in {}.\n",
                          count_of(plan_.set_back, "failed trial"));
    if (plan_.unended > 0)
      text += fmt::format("Kept to go on with: {}.\n", count_of(plan_.unended, "trial"));
    if (plan_.deferred > 0) {
      text += fmt::format(
          "Kept while the sweep runs: {} with a checkpoint or a failure. To delete those too, run "
          "hpsweep stop first, or resume the sweep if its job was killed.\n",
          count_of(plan_.deferred, "trial"));
    }
    return text;
  }

  const Arguments& arguments_;
  fs::path directory_;
  bool writes_, runs_;
  std::unique_ptr<DirectoryLock> lock_;
  CleaningPlan plan_;
  std::vector<Released> checkpoints_;
  std::vector<fs::path> folders_, snapshots_;
};

}  // namespace

ExitStatus clean_command(const Arguments& arguments) {
  try {
    write_out(Cleaning(arguments, !arguments.dry_run).run());
  } catch (const OutOfSpace&) {
    // No job can start on a full disk either. The journal hears of it once there is room.
    write_out(Cleaning(arguments, false).run());
    Cleaning(arguments, true).run();
  }
  return ExitStatus::done;
}

}  // namespace hpsweep
