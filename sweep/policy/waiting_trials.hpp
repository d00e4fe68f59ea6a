#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "sweep/config/sizing.hpp"
#include "sweep/history/trial_record.hpp"

namespace hpsweep {

// The paused trials that only lack a slot, in a queue for each demand.
class WaitingTrials {
 public:
  // Its first number is the trial's epochs, so that a population takes turns. Trials that have yet
  // to start come after those that have, unless `hpsweep add` has asked for them.
  using Turn = std::pair<int, TrialId>;
  using Queue = std::set<Turn>;

  void add(const TrialRecord& trial, Demand demand);
  void remove(TrialId trial);

  [[nodiscard]] bool empty() const { return places_.empty(); }
  [[nodiscard]] std::size_t size() const { return places_.size(); }
  // None is empty. The smallest demand is first.
  [[nodiscard]] const std::map<Demand, Queue>& queues() const { return queues_; }
  // The one that a slot of that many ranks should take. Trials that need that size have fewer
  // slots to choose from, so they go first.
  [[nodiscard]] std::optional<TrialId> next_for(int ranks) const;
  // Those that take a slot of any size.
  [[nodiscard]] const std::set<TrialId>& unbound() const { return unbound_; }

 private:
  std::map<Demand, Queue> queues_;
  std::unordered_map<TrialId, std::pair<Demand, Turn>> places_;
  std::set<TrialId> unbound_;
};

}  // namespace hpsweep
