#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "sweep/history/records.hpp"

namespace hpsweep {

// The amounts of progress grace * reduction^k below the limit, and which of them each trial has
// had.
class Rungs {
 public:
  // With `goes_below_grace`, k may be negative. That suits trials whose intervals are unknown.
  Rungs(double grace, double reduction, double limit, bool goes_below_grace = false)
      : grace_(grace),
        reduction_(std::max(reduction, least_reduction)),
        least_(goes_below_grace ? 0 : grace),
        limit_(limit) {}

  // The highest rung up to `progress`, unless the trial has had it. Skipped rungs stay skipped.
  [[nodiscard]] std::optional<double> due(TrialId trial, double progress) const {
    if (progress <= 0 || progress < least_ || progress >= limit_) return std::nullopt;
    // The logarithm only gives a start: it can fall a hair short, as for 243 = 3^5.
    double level = std::floor(std::log(progress / grace_) / std::log(reduction_)) + 1;
    while (grace_ * std::pow(reduction_, level) > progress) --level;
    const double rung = grace_ * std::pow(reduction_, level);
    return last(trial) >= rung ? std::nullopt : std::optional(rung);
  }

  // No rung is due for the trial at less progress. The product may be rounded up.
  [[nodiscard]] double next(TrialId trial) const {
    return std::min(std::max(least_, last(trial) * reduction_ * (1 - 1e-12)), limit_);
  }

  void pass(TrialId trial, double rung) {
    if (trial >= std::ssize(last_)) last_.resize(trial + 1);
    last_[trial] = rung;
  }

  // 0 before the first.
  [[nodiscard]] double last(TrialId trial) const {
    return trial < std::ssize(last_) ? last_[trial] : 0;
  }
  [[nodiscard]] double reduction() const { return reduction_; }

 private:
  // Every epoch is a rung already. Nearer to 1, the rungs outnumber what a double can count.
  static constexpr double least_reduction = 1 + 1e-12;

  double grace_, reduction_, least_, limit_;
  std::vector<double> last_;  // By trial.
};

}  // namespace hpsweep
