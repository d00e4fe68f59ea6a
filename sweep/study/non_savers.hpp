#pragma once

#include <set>

#include "sweep/history/history.hpp"

namespace hpsweep {

// The trials that make no checkpoint, under a scheduler that pauses trials. Such a trial cannot be
// paused, so it trains to its end. That may lie in its parameters, as when the code gives up on
// some at once. The code is to blame only if several trials make none, and no trial makes any.
class NonSavers {
 public:
  NonSavers(const Config& config, const History& history) : config_(config), history_(history) {}

  // Some trial has a checkpoint, or will make one when it is asked to.
  void code_can_save() { code_can_save_ = true; }
  // Returns false if the trial was known already.
  bool add(TrialId trial) { return trials_.insert(trial).second; }

  // Of this launch.
  [[nodiscard]] const std::set<TrialId>& trials() const { return trials_; }
  // Whether the trial should wait for the new trials, which will show whether the code ever saves.
  // Otherwise code that never saves could train for days before it is refused.
  [[nodiscard]] bool defers(TrialId trial) const {
    return is_in_doubt() && trials_.contains(trial);
  }
  // Enough trials make none, so no further trial starts unless one that runs does make one.
  [[nodiscard]] bool holds_trials_back() const;
  // And no trial runs that may yet make one.
  [[nodiscard]] bool blames_code() const;

 private:
  [[nodiscard]] bool is_in_doubt() const { return !code_can_save_ && config_.give_up_after > 0; }

  const Config& config_;
  const History& history_;
  std::set<TrialId> trials_;
  bool code_can_save_ = false;
};

}  // namespace hpsweep
