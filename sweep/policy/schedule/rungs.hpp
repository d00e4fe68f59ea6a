#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "sweep/history/records.hpp"

namespace hpsweep {

// The epochs grace * reduction^k below the last, and which of them each trial has had.
class Rungs {
 public:
  Rungs(int grace, double reduction, int max_epochs)
      : grace_(grace), reduction_(std::max(reduction, least_reduction)), max_epochs_(max_epochs) {}

  // The highest rung up to `epoch`, unless the trial has had it. Skipped rungs stay skipped.
  [[nodiscard]] std::optional<double> due(TrialId trial, int epoch) const {
    if (epoch < grace_ || epoch >= max_epochs_) return std::nullopt;
    // The logarithm only gives a start: it can fall a hair short, as for 243 = 3^5.
    double level = std::floor(std::log(1.0 * epoch / grace_) / std::log(reduction_)) + 1;
    while (grace_ * std::pow(reduction_, level) > epoch) --level;
    const double rung = grace_ * std::pow(reduction_, level);
    return last(trial) >= rung ? std::nullopt : std::optional(rung);
  }

  // No rung is due for the trial before this epoch.
  [[nodiscard]] int next_epoch(TrialId trial) const {
    return static_cast<int>(
        std::min<double>(std::max<double>(grace_, last(trial) * reduction_), max_epochs_));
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

  int grace_;
  double reduction_;
  int max_epochs_;
  std::vector<double> last_;  // By trial.
};

}  // namespace hpsweep
