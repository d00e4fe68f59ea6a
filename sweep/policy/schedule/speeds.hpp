#pragma once

#include <algorithm>

#include "sweep/policy/forecast/seconds.hpp"
#include "sweep/policy/schedule/quantile.hpp"

namespace hpsweep {

// Tells the time that trials take to start from the time that they take to train. A first report
// includes both.
class Speeds {
 public:
  struct Trial {
    double first_seconds = 0, first_share = 0;
    double later_seconds = 0, later_share = 0;
  };

  // The trial has trained that share of its length in that time.
  void add(Trial& trial, double seconds, double share) {
    if (share <= 0) return;
    if (trial.first_share == 0) {
      trial.first_seconds = seconds, trial.first_share = share;
      return;
    }
    const bool is_second = trial.later_share == 0;
    trial.later_seconds += seconds, trial.later_share += share;
    if (!is_second) return;
    starts_.add(trial.first_seconds - trial.first_share * full_seconds(trial));
    trainings_.add(full_seconds(trial));
  }

  // Of its whole length, without its start. 0 before its first report.
  [[nodiscard]] double full_seconds(const Trial& trial) const {
    if (trial.later_share > 0) return trial.later_seconds / trial.later_share;
    if (trial.first_share == 0) return 0;
    // Where the start takes most of a first report, what is left of it is mostly noise.
    return std::max(trial.first_seconds - start_seconds(), trial.first_seconds / 3) / trial.first_share;
  }

  // In typical trainings.
  [[nodiscard]] double starting_cost() const {
    const double usual = trainings_.value().value_or(0);
    return usual >= shortest_timed_seconds ? start_seconds() / usual : 0;
  }

 private:
  [[nodiscard]] double start_seconds() const { return std::max(starts_.value().value_or(0), 0.0); }

  RunningQuantile starts_{0.5}, trainings_{0.5};
};

}  // namespace hpsweep
