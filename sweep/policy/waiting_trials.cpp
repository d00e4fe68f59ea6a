#include "sweep/policy/waiting_trials.hpp"

namespace hpsweep {

void WaitingTrials::add(const TrialRecord& trial) {
  remove(trial.id);
  if (const auto ranks = trial.bound_ranks()) {
    places_[trial.id] = {*ranks, trial.epochs()};
    bound_[*ranks].emplace(trial.epochs(), trial.id);
  } else {
    unbound_.insert(trial.id);
  }
}

void WaitingTrials::remove(TrialId trial) {
  unbound_.erase(trial);
  const auto place = places_.extract(trial);
  if (!place) return;
  const auto queue = bound_.find(place.mapped().ranks);
  queue->second.erase({place.mapped().epochs, trial});
  if (queue->second.empty()) bound_.erase(queue);
}

std::optional<TrialId> WaitingTrials::next_for(int ranks) const {
  if (const auto queue = bound_.find(ranks); queue != bound_.end())
    return queue->second.begin()->second;
  return unbound_.empty() ? std::nullopt : std::optional(*unbound_.begin());
}

std::vector<int> WaitingTrials::sizes() const {
  std::vector<int> sizes;
  sizes.reserve(bound_.size());
  for (const auto& [ranks, queue] : bound_) sizes.push_back(ranks);
  return sizes;
}

}  // namespace hpsweep
