#include "sweep/control/recovery.hpp"

#include <map>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// The inverse of checkpoint_name().
std::optional<Sighting> sighting_in(const std::string& file) {
  if (!file.ends_with(".h5")) return std::nullopt;
  const auto words = split(std::string_view(file).substr(0, file.rfind('.')), '-');
  const auto number = [&](std::size_t index, std::string_view prefix) {
    const bool fits = index < words.size() && words[index].starts_with(prefix);
    return fits ? parse_number<int>(words[index].substr(prefix.size())) : std::nullopt;
  };
  const auto trial = number(0, "trial"), epoch = number(1, "epoch");
  if (!trial || !epoch) return std::nullopt;
  return Sighting{*trial, *epoch};
}

std::set<std::string> held_files(const History& history) {
  std::set<std::string> files;
  for (TrialId trial = 0; trial < history.size(); ++trial) {
    for (const Checkpoint& checkpoint : history[trial].checkpoints) files.insert(checkpoint.file);
  }
  return files;
}

}  // namespace

std::vector<std::string> stray_checkpoints(const History& history,
                                           const std::vector<std::string>& files,
                                           const std::vector<std::string>& spared) {
  const std::set<std::string> held = held_files(history);
  std::vector<std::string> strays;
  for (const std::string& file : files) {
    if (!held.contains(file) && sighting_in(file)) strays.push_back(file);
  }
  for (const std::string& file : spared) {
    if (!held.contains(file)) strays.push_back(file);
  }
  return strays;
}

void Recovery::replay(const Record& record) {
  most_epochs_.resize(history_.size());
  if (const auto* report = std::get_if<Reported>(&record)) {
    most_epochs_[report->trial] = std::max(most_epochs_[report->trial], report->epoch);
  } else if (const auto* released = std::get_if<Released>(&record)) {
    if (Checkpoint{.file = released->file}.is_users()) released_[released->file] = released->trial;
  } else if (std::holds_alternative<Launched>(record)) {
    // That launch deleted them before it wrote this record.
    released_.clear();
  }
}

Recovery::Plan Recovery::plan(const std::vector<std::string>& files,
                              const std::vector<Sighting>& table, bool others_run) const {
  const std::set<std::string> needed = held_files(history_);
  const auto may_be_in_use = [&](TrialId trial) {
    return others_run && (history_[trial].state == TrialState::running || history_[trial].cut_off);
  };
  std::map<TrialId, int> missing;
  // An epoch is journalled before it is saved or tabled, so no kill can put either ahead.
  const auto is_ahead = [&](const Sighting& seen) {
    const int epochs = seen.trial >= history_.size() ? std::max(seen.epoch, 1)
                                                     : seen.epoch - most_epochs_[seen.trial];
    if (epochs > 0) missing[seen.trial] = std::max(missing[seen.trial], epochs);
    return epochs > 0;
  };

  Plan plan;
  for (const Sighting& row : table) is_ahead(row);
  for (const std::string& file : files) {
    const auto progress = needed.contains(file) ? std::nullopt : sighting_in(file);
    if (!progress) continue;
    if (is_ahead(*progress)) {
      plan.unknown.push_back(file);
    } else if (!may_be_in_use(progress->trial)) {
      plan.unneeded.push_back(file);
    }
  }
  for (const auto& [file, trial] : released_) {
    if (!needed.contains(file))
      (may_be_in_use(trial) ? plan.spared : plan.unneeded).push_back(file);
  }
  for (const auto& [trial, epochs] : missing) plan.missing_epochs += epochs;
  const auto& launch = history_.jobs().last_launch();
  constexpr std::int64_t epochs_a_slot = 2;
  plan.far_behind = plan.missing_epochs >
                    epochs_a_slot * std::max(launch ? launch->slots : 0, history_.jobs().slots());
  return plan;
}

}  // namespace hpsweep
