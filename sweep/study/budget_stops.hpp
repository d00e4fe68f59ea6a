#pragma once

#include <set>
#include <vector>

#include "sweep/history/history.hpp"

namespace hpsweep {

// The trials that were stopped only because sweep.budget was spent. They go on once it is raised.
// Those that were created ahead, and then not wanted, get their turn again after any change.
class BudgetStops {
 public:
  static Stopping record_for(TrialId trial);
  static Stopping record_for_unwanted(TrialId trial);

  // Each record, once the history has taken it.
  void observe(const Record& record);
  // Whether the latest launch has stopped one.
  [[nodiscard]] bool any() const { return has_stopped_; }
  // Call these two before the history has the launch with that config.
  [[nodiscard]] std::vector<TrialId> wanted_again(const Launched& launch,
                                                  const History& history) const;
  [[nodiscard]] std::vector<TrialId> going_on(const Config& config, const History& history) const;

 private:
  std::set<TrialId> trials_, unwanted_;
  bool has_stopped_ = false;
};

}  // namespace hpsweep
