#pragma once

#include <algorithm>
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
    if (ended && ended->state == TrialState::completed)
      completed_.add(history_[ended->trial].attempt_seconds());
  }

  // Until a trial has completed, a new one has to get as far as the furthest.
  [[nodiscard]] double seconds() const { return completed_.value().value_or(furthest_); }

 private:
  const History& history_;
  RunningQuantile completed_{0.5};
  double furthest_ = 0;
};

}  // namespace hpsweep
