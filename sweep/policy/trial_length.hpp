#pragma once

#include <algorithm>
#include <map>
#include <variant>

#include "sweep/history/history.hpp"
#include "sweep/policy/schedule/quantile.hpp"

namespace hpsweep {

// For how long a new trial must be able to train, if it is to have a chance of being the best.
class TrialLength {
 public:
  explicit TrialLength(const History& history) : history_(history) {}

  // Each record, once the history has taken it.
  void observe(const Record& record) {
    if (const auto* report = std::get_if<Reported>(&record))
      furthest_ = std::max(furthest_, history_[report->trial].seconds);
    const auto* ended = std::get_if<Ended>(&record);
    if (!ended || ended->state != TrialState::completed) return;
    const TrialRecord& trial = history_[ended->trial];
    completed_.try_emplace(trial.group, 0.5).first->second.add(trial.attempt_seconds());
    longest_ = 0;
    for (const auto& [group, seconds] : completed_) longest_ = std::max(longest_, *seconds.value());
  }

  // The median of the slowest group. Until each group has a trial that has completed, a new one has
  // to get as far as the furthest.
  [[nodiscard]] double seconds() const {
    return std::ssize(completed_) < history_.groups().size() ? furthest_ : longest_;
  }

 private:
  const History& history_;
  std::map<int, RunningQuantile> completed_;  // By group.
  double furthest_ = 0, longest_ = 0;
};

}  // namespace hpsweep
