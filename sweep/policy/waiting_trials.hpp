#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sweep/history/trial_record.hpp"

namespace hpsweep {

// The paused trials that only lack a slot. Most can take any slot, and the others are bound to one
// number of ranks.
class WaitingTrials {
 public:
  void add(const TrialRecord& trial);
  void remove(TrialId trial);

  [[nodiscard]] bool empty() const { return unbound_.empty() && bound_.empty(); }
  // The one that a slot of that many ranks should take. Bound trials have fewer slots to choose
  // from, so they go first.
  [[nodiscard]] std::optional<TrialId> next_for(int ranks) const;
  [[nodiscard]] const std::set<TrialId>& unbound() const { return unbound_; }
  // The numbers of ranks to which trials are bound.
  [[nodiscard]] std::vector<int> sizes() const;
  // Any bound trial of which that is true.
  [[nodiscard]] std::optional<TrialId> find_bound(const auto& predicate) const {
    for (const auto& [ranks, queue] : bound_) {
      for (const auto& [epochs, trial] : queue) {
        if (predicate(trial)) return trial;
      }
    }
    return std::nullopt;
  }

 private:
  struct Place {
    int ranks = 0, epochs = 0;
  };

  std::set<TrialId> unbound_;
  // By ranks. The least trained trial is first, so that a population takes turns.
  std::map<int, std::set<std::pair<int, TrialId>>> bound_;
  std::unordered_map<TrialId, Place> places_;  // Of the bound trials.
};

}  // namespace hpsweep
