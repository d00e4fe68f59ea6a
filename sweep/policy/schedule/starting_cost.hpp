#pragma once

#include <algorithm>

#include "sweep/policy/schedule/quantile.hpp"

namespace hpsweep {

// How long trials take to start. A first report includes that time, and the second shows how much
// of it was training.
class StartingCost {
 public:
  struct Trial {
    int reports = 0;
    double first_seconds = 0, first_share = 0;
  };

  // The trial has trained that share of its length in that time.
  void add(Trial& trial, double seconds, double share) {
    if (share <= 0 || trial.reports == 2) return;
    if (++trial.reports == 1) {
      trial.first_seconds = seconds, trial.first_share = share;
      return;
    }
    trainings_.add(seconds / share);
    starts_.add(trial.first_seconds - trial.first_share * seconds / share);
  }

  // In typical trainings. The times of very short ones are mostly noise.
  [[nodiscard]] double value() const {
    constexpr double shortest_seconds = 0.2;
    const double usual = trainings_.value().value_or(0);
    return usual >= shortest_seconds ? std::max(*starts_.value(), 0.0) / usual : 0;
  }

 private:
  RunningQuantile starts_{0.5}, trainings_{0.5};
};

}  // namespace hpsweep
