#include "launcher/code/clash_guard.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "launcher/code/ledger.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/file_events.hpp"
#include "sweep/config/placeholders.hpp"

namespace hpsweep {
namespace {

std::optional<TrialId> trial_in_claim(std::string_view claim) {
  return parse_number<TrialId>(claim.substr(0, claim.find(' ')));
}

// Unless both are `whole`, the shorter may still grow into the longer. If `one` was kept while
// still empty, nothing shows that its trial has not gone on to write into the other's file.
// Nothing is lost if `other` has only more lines than `one`.
bool contents_differ(const fs::path& one, const fs::path& other, bool whole) {
  constexpr std::size_t block_bytes = 1 << 20;
  const auto first = File::try_open(one, O_RDONLY), second = File::try_open(other, O_RDONLY);
  if (!first || !second) return false;
  for (std::uint64_t at = 0;; at += block_bytes) {
    const std::string a = first->read(at, block_bytes), b = second->read(at, block_bytes);
    if (!a.starts_with(b) && !b.starts_with(a)) return true;
    if (a.size() < b.size() && a.ends_with('\n')) return false;
    if (a.size() != b.size()) return whole || (at == 0 && a.empty());
    if (a.size() < block_bytes) return false;
  }
}

}  // namespace

void ClashGuard::was_written(const std::string& name, std::string_view replaced) {
  Written& written = written_[name];
  if (!replaced.empty()) {
    written.replaced = trial_in_claim(replaced);
    written.replaced_is_whole = replaced.ends_with(tracing::ended_mark);
  }
  next_check_ = 0;
}

void ClashGuard::was_read(const std::string& name, std::string_view writer, bool differs) {
  const auto written = written_.find(name);
  const auto other = trial_in_claim(writer);
  if (wrong_input_ || !other || written == written_.end()) return;
  if (!differs && !written->second.is_edited) return;
  wrong_input_ = is_there(kept(name, trial_))
                     ? rescue(name, trial_, *other)
                     : fmt::format(
                           "trial {} has written {}, and read it back after trial {} had "
                           "written over it; {}",
                           trial_, name, *other, remedy());
}

// Many files, or large ones that are equal, take at most a twentieth of the run's time.
std::optional<std::string> ClashGuard::check() {
  constexpr double negligible_seconds = 0.005;
  if (written_.empty() || wrong_input_) return wrong_input_;
  const double began = steady_seconds();
  if (began < next_check_) return std::nullopt;
  for (const auto& [name, written] : written_) {
    if (auto clash = find_clash(name, written, false)) return clash;
  }
  if (const double seconds = steady_seconds() - began; seconds > negligible_seconds)
    next_check_ = began + 20 * seconds;
  return std::nullopt;
}

std::optional<std::string> ClashGuard::end_run(const fs::path& own_folder) {
  if (written_.empty() && borrowed_.empty()) return std::nullopt;
  const fs::path root = config_.trial.entry.code.root, copy = config_.trial.entry.code.copy;
  std::optional<std::string> problem = wrong_input_;
  for (const auto& [name, written] : written_) {
    if (auto clash = find_clash(name, written, true); !problem) problem = std::move(clash);
    std::error_code gone;
    if (written.replaced) fs::remove(kept(name, *written.replaced), gone);
    if (tracing::is_settings(name)) fs::remove(kept(name, trial_) += tracing::edited_mark, gone);
    if (holder(name) != trial_) continue;
    const fs::path claim = claim_of(config_.directory, name);
    // The claim on code that the trial has deleted hides the snapshot's copy of it.
    if (!is_there(root / name) && (copy.empty() || !is_there(copy / name))) {
      fs::remove(claim, gone);
    } else if (const auto file = File::try_open(claim, O_WRONLY)) {
      file->write(fmt::format("{}{}", trial_, tracing::ended_mark));
    }
  }
  for (const std::string& name : borrowed_) {
    if (problem || tracing::is_settings(name) || !is_there(own_folder / name)) continue;
    problem = fmt::format(
        "trial {} has read {} from trial.inputs and then written its own, so it may have gone on "
        "from an old result; move that file away, or set trial.inputs to a folder without it",
        trial_, name);
  }
  return problem;
}

std::optional<std::string> ClashGuard::find_clash(const std::string& name, const Written& written,
                                                  bool run_has_ended) {
  const fs::path file = fs::path(config_.trial.entry.code.root) / name, own = kept(name, trial_);
  const auto last = holder(name);
  const bool was_replaced = last && last != trial_;
  if (written.replaced) {
    const bool whole = run_has_ended && written.replaced_is_whole && !was_replaced;
    if (contents_differ(kept(name, *written.replaced), was_replaced ? own : file, whole))
      return rescue(name, *written.replaced, trial_);
  }
  // The other trial may have rescued the content already, and then it stops the sweep.
  if (was_replaced && contents_differ(own, file, false)) return rescue(name, trial_, *last);
  return std::nullopt;
}

std::string ClashGuard::rescue(const std::string& name, TrialId loser, TrialId winner) {
  const fs::path folder = config_.directory / layout::trial_directory(loser);
  fs::path place = folder / (name.starts_with('/') ? fs::path(name).filename() : fs::path(name));
  if (is_there(kept(name, loser))) {
    while (is_there(place)) place += ".replaced";
    make_directories(place.parent_path());
    std::error_code by_the_other_trial;
    fs::rename(kept(name, loser), place, by_the_other_trial);
  }
  return fmt::format("trial {} has written over the {} of trial {}, which is kept as {}; {}",
                     winner, name, loser, place.string(), remedy());
}

const char* ClashGuard::remedy() const {
  const Entry& entry = config_.trial.entry;
  if (entry.kind == Entry::Kind::plugin)
    return "have the plugin write under trial.dir(), and pass --accept-changes";
  if (depends_on_trial(entry.cwd)) {
    return "that path lies outside the trial's own folder, so have it write under trial.dir "
           "($HPSWEEP_TRIAL_DIR), and pass --accept-changes";
  }
  return "give each trial a folder of its own with cwd = \"{trial.dir}\" under [trial] and run "
         "the same command, or have it write under trial.dir and pass --accept-changes";
}

fs::path ClashGuard::kept(const std::string& name, TrialId trial) const {
  return fmt::format("{}.{}", claim_of(config_.directory, name).string(), trial);
}

std::optional<TrialId> ClashGuard::holder(const std::string& name) const {
  return trial_in_claim(read_file(claim_of(config_.directory, name), 64).value_or(""));
}

}  // namespace hpsweep
