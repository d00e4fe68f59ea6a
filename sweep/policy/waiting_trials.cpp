#include "sweep/policy/waiting_trials.hpp"

#include <climits>

namespace hpsweep {

void WaitingTrials::add(const TrialRecord& trial, Demand demand) {
  remove(trial.id);
  const Turn turn{trial.runs > 0 || trial.added ? trial.epochs() : INT_MAX, trial.id};
  places_[trial.id] = {demand, turn};
  queues_[demand].insert(turn);
  if (demand.ranks == 0) unbound_.insert(trial.id);
}

void WaitingTrials::remove(TrialId trial) {
  const auto place = places_.extract(trial);
  if (!place) return;
  unbound_.erase(trial);
  const auto queue = queues_.find(place.mapped().first);
  queue->second.erase(place.mapped().second);
  if (queue->second.empty()) queues_.erase(queue);
}

std::optional<TrialId> WaitingTrials::next_for(int ranks) const {
  const auto queue = queues_.lower_bound({ranks});
  if (queue != queues_.end() && queue->first.ranks == ranks) return queue->second.begin()->second;
  return unbound_.empty() ? std::nullopt : std::optional(*unbound_.begin());
}

}  // namespace hpsweep
