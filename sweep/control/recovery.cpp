#include "sweep/control/recovery.hpp"

#include <cstdio>
#include <map>

namespace hpsweep {
namespace {

// The inverse of checkpoint_name().
std::optional<Progress> progress_in(const std::string& file) {
  Progress progress;
  const bool parsed =
      std::sscanf(file.c_str(), "trial%9d-epoch%9d", &progress.trial, &progress.epoch) == 2;
  return parsed && progress.trial >= 0 && file.ends_with(".h5") ? std::optional(progress)
                                                                : std::nullopt;
}

}  // namespace

void Recovery::replay(const Record& record) {
  most_epochs_.resize(history_.size());
  if (const auto* report = std::get_if<Reported>(&record)) {
    most_epochs_[report->trial] = std::max(most_epochs_[report->trial], report->epoch);
  } else if (const auto* released = std::get_if<Released>(&record)) {
    if (Checkpoint{.file = released->file}.is_users()) released_.insert(released->file);
  } else if (std::holds_alternative<Launched>(record)) {
    // That launch deleted them before it wrote this record.
    released_.clear();
  }
}

Recovery::Plan Recovery::plan(const std::vector<std::string>& files,
                              const std::vector<Progress>& table) const {
  std::set<std::string> needed;
  for (TrialId trial = 0; trial < history_.size(); ++trial) {
    for (const Checkpoint& checkpoint : history_[trial].checkpoints) needed.insert(checkpoint.file);
  }
  std::map<TrialId, int> missing;
  // An epoch is journalled before it is saved or tabled, so no kill can put either ahead.
  const auto is_ahead = [&](const Progress& seen) {
    const int epochs = seen.trial >= history_.size() ? std::max(seen.epoch, 1)
                                                     : seen.epoch - most_epochs_[seen.trial];
    if (epochs > 0) missing[seen.trial] = std::max(missing[seen.trial], epochs);
    return epochs > 0;
  };

  Plan plan;
  for (const Progress& row : table) is_ahead(row);
  for (const std::string& file : files) {
    const auto progress = needed.contains(file) ? std::nullopt : progress_in(file);
    if (progress) (is_ahead(*progress) ? plan.unknown : plan.unneeded).push_back(file);
  }
  for (const std::string& file : released_) {
    if (!needed.contains(file)) plan.unneeded.push_back(file);
  }
  for (const auto& [trial, epochs] : missing) plan.missing_epochs += epochs;
  const auto& launch = history_.last_launch();
  constexpr std::int64_t epochs_a_slot = 2;
  plan.far_behind = plan.missing_epochs > (launch ? epochs_a_slot * launch->slots : 0);
  return plan;
}

}  // namespace hpsweep
