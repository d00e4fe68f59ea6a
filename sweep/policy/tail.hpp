#pragma once

#include <deque>
#include <set>

#include "sweep/history/history.hpp"
#include "sweep/policy/new_trials.hpp"
#include "sweep/policy/plan.hpp"

namespace hpsweep {

// How many of the sweep's last trials may start in the order of their expected durations.
int tail_length(const Config& config, const History& history);

// The order in which a sweep's last trials start. A long trial that starts last leaves the other
// slots idle, so the longest go first (Graham's rule). Each trial keeps its number and parameters.
class Tail {
 public:
  Tail(const Config& config, const History& history) : config_(config), history_(history) {}

  // A step towards starting the longest trial. Empty if the trials are to start by their numbers.
  Plan plan(const std::set<TrialId>& waiting, NewTrials& new_trials);

 private:
  [[nodiscard]] std::deque<TrialId> longest_first(const std::set<TrialId>& waiting,
                                                  const NewTrials& new_trials) const;

  const Config& config_;
  const History& history_;
  std::deque<TrialId> order_;  // The trials to start next. Some may be yet to be created.
};

}  // namespace hpsweep
