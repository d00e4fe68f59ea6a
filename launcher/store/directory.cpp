#include "launcher/store/directory.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <set>

#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/notes.hpp"
#include "sweep/config/stored.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

bool is_there(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(fs::symlink_status(path, unknown));
}

void refuse_foreign_files(const fs::path& directory) {
  for (const char* name : layout::replaced) {
    if (!is_there(directory / name)) continue;
    reject(
        "{} has no journal, so it holds no sweep, and a sweep would write over its {}; set "
        "sweep.directory to a directory of its own",
        directory.string(), name);
  }
}

void refuse_changes(const Launched& first, const Config& config) {
  const auto changes = refused_changes(read_stored_config(first.config), config);
  if (changes.empty()) return;
  reject(
      "the sweep in {} cannot resume with a change of {}; undo that, pass --fresh to start "
      "again, or set another sweep.directory, with search.warm_start to learn from this one",
      config.directory.string(), join(changes));
}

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

// As with sweep.directory = ".", where the code and the config must stay.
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
  const auto move = [&](const fs::path& name) {
    std::error_code error;
    if (is_there(directory / name)) fs::rename(directory / name, aside / name, error);
    if (error) fail_on_file("move", directory / name, error.value());
  };
  const bool everything = is_there(directory / layout::journal) && !holds_project(directory);
  // The journal first: a kill then never leaves it without its checkpoints.
  move(layout::journal);
  for (const char* name : layout::filled) move(name);
  for (const fs::path& path : everything ? list_directory(directory) : std::vector<fs::path>{}) {
    if (path.filename() != layout::lock) move(path.filename());
  }
  for (const char* name : layout::replaced) move(name);
  return aside;
}

}  // namespace

void check_resumable(const Config& config) {
  if (!is_there(config.directory / layout::journal)) return refuse_foreign_files(config.directory);
  bool first = true;
  read_journal(config.directory, [&](const Record& record) {
    const auto* launched = std::get_if<Launched>(&record);
    if (std::exchange(first, false) && launched) refuse_changes(*launched, config);
  });
}

SweepDirectory::SweepDirectory(Study& study, bool fresh,
                               const std::function<void(const std::string&)>& note)
    : study_(study), path_(study.config().directory) {
  make_directories(path_);
  lock_.emplace(path_, note);
  if (fresh && (is_there(path_ / layout::journal) || is_there(path_ / layout::trials_csv))) {
    note("moved the earlier sweep to " + move_sweep_aside(path_).string());
  }
  if (!is_there(path_ / layout::journal)) refuse_foreign_files(path_);
  JournalEnd end;
  if (is_there(path_ / layout::journal)) {
    end = read_journal(path_, [&](const Record& record) {
      const auto* launched = std::get_if<Launched>(&record);
      if (launched && !study.history().last_launch()) refuse_changes(*launched, study.config());
      study.replay(record);
      lock_->renew();
    });
  }
  if (end.tail_is_damaged) {
    note(fmt::format("the last lines of {} are damaged; dropping them, and doing their work again",
                     (path_ / layout::journal).string()));
  }
  journal_.emplace(path_, end.sound_bytes);
}

void SweepDirectory::commit() {
  lock_->renew();
  const std::vector<Record> records = study_.take_records();
  journal_->append(records);
  if (follower_) std::ranges::for_each(records, std::ref(follower_));
}

void SweepDirectory::poll() {
  lock_->renew();
  journal_->poll();
}

void SweepDirectory::tidy() {
  commit();
  std::set<std::string> needed;
  const History& history = study_.history();
  for (TrialId trial = 0; trial < history.size(); ++trial) {
    for (const Checkpoint& checkpoint : history[trial].checkpoints) needed.insert(checkpoint.file);
  }
  std::vector<fs::path> strays;
  for (const char* folder : {"", layout::checkpoints, layout::logs}) {
    for (const fs::path& path : list_directory(path_ / folder)) {
      const std::string name = path.filename();
      const bool unneeded = std::string_view(folder) == layout::checkpoints &&
                            name.starts_with("trial") && name.ends_with(".h5") &&
                            name.find("-epoch") != name.npos && !needed.contains(name);
      if (unneeded || PendingFile::is_temporary(path)) strays.push_back(path);
    }
  }
  for (const char* folder : {layout::crashes, layout::requests}) {
    if (is_there(path_ / folder)) strays.push_back(path_ / folder);
  }
  if (strays.empty()) return;
  start_sync();
  while (!syncer().wait(0.1)) lock_->renew();  // The start-up alarm bounds this.
  syncer().rethrow();
  for (const fs::path& path : strays) {
    std::error_code gone;
    fs::remove_all(path, gone);
    lock_->renew();
  }
}

void SweepDirectory::discard_checkpoint(const Checkpoint& checkpoint) const {
  std::error_code gone;
  if (!layout::is_user_checkpoint(checkpoint.file))
    fs::remove(path_ / layout::checkpoint(checkpoint.file), gone);
}

}  // namespace hpsweep
