#include "sweep/study/budget_stops.hpp"

#include <variant>

#include <algorithm>
#include <iterator>
#include "sweep/study/configure.hpp"

namespace hpsweep {

Stopping BudgetStops::record_for(TrialId trial) { return {trial, "sweep.budget"}; }

Stopping BudgetStops::record_for_unwanted(TrialId trial) { return {trial, "unwanted"}; }

void BudgetStops::observe(const Record& record) {
  const auto* stopping = std::get_if<Stopping>(&record);
  if (stopping && stopping->trial && stopping->error == record_for_unwanted(0).error) {
    unwanted_.insert(*stopping->trial);
  } else if (stopping && stopping->trial && !stopping->error.empty()) {
    trials_.insert(*stopping->trial);
    has_stopped_ = true;
  }
  if (std::holds_alternative<Launched>(record)) has_stopped_ = false;
  if (const auto* reopened = std::get_if<Reopened>(&record)) {
    trials_.erase(reopened->trial);
    unwanted_.erase(reopened->trial);
  }
}

std::vector<TrialId> BudgetStops::wanted_again(const Launched& launch,
                                               const History& history) const {
  if (unwanted_.empty() || history.jobs().last_launch()->config == launch.config) return {};
  std::vector<TrialId> trials;
  std::ranges::copy_if(unwanted_, std::back_inserter(trials), [&](TrialId id) {
    return history[id].state == TrialState::stopped && !trials_.contains(id);
  });
  return trials;
}

std::vector<TrialId> BudgetStops::going_on(const Config& config, const History& history) const {
  if (trials_.empty() || history.jobs().last_launch()->config.empty()) return {};
  const auto before = read_stored_config(history.jobs().last_launch()->config).budget;
  const auto& now = config.budget;
  if (!before || (now && now->unit == before->unit && now->seconds <= before->seconds)) return {};
  std::vector<TrialId> trials;
  for (const TrialId id : trials_) {
    // Where most trials wait for their turn, starting them all again would eat the new budget.
    const bool is_worth_it = !history[id].checkpoints.empty() || !config.scheduler.pauses_trials;
    if (history[id].state == TrialState::stopped && !history[id].skipped && is_worth_it)
      trials.push_back(id);
  }
  return trials;
}

}  // namespace hpsweep
