#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sweep/policy/schedule/quantile.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Stops a trial whose best loss so far is above the median of the others' running averages at the
// same progress. The averages start at `grace`, and one that is not finite is left out.
class MedianStopping final : public Scheduler {
 public:
  explicit MedianStopping(double grace) : grace_(grace) {}

  [[nodiscard]] Verdict judge(TrialId trial, const Stretch& stretch) const override;
  [[nodiscard]] double next_judged(TrialId /*trial*/) const override { return grace_; }
  void observe(TrialId trial, const Stretch& stretch) override;

 private:
  struct Curve {
    struct Point {
      double progress = 0, loss = 0, sum = 0;
    };
    std::vector<Point> points;  // From `grace` on.
    double best = INFINITY;

    // Of its reports in that range. Nothing unless its curve spans the range's end.
    [[nodiscard]] std::optional<double> average(double from, double to) const;
  };

  [[nodiscard]] RunningQuantile averages_between(TrialId trial, double from, double to) const;

  double grace_;
  std::vector<Curve> curves_;  // By trial.
  // While all trials report at the same epochs, their averages are known in advance.
  std::unordered_map<int, RunningQuantile> averages_;
  bool any_is_measured_ = false;
  std::map<int, std::vector<TrialId>> arrivals_;  // By the binary exponent of a progress.
};

}  // namespace hpsweep
