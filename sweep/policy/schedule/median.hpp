#pragma once

#include "sweep/policy/schedule/quantile.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Stops a trial whose best loss so far is above the median of the others' running averages at the
// same epoch. The averages start at `grace`, and one that is not finite is left out.
class MedianStopping final : public Scheduler {
 public:
  explicit MedianStopping(int grace) : grace_(grace) {}

  [[nodiscard]] Verdict judge(TrialId trial, int epoch, const Losses& losses) const override {
    if (epoch < grace_) return Verdict::proceed;
    const double loss = losses.first;
    if (!std::isfinite(loss)) return Verdict::stop;
    const auto peers = averages_.find(epoch);
    if (peers == averages_.end() || peers->second.size() < fewest_peers) return Verdict::proceed;
    const double best = trial < std::ssize(curves_) ? std::min(curves_[trial].best, loss) : loss;
    return best > peers->second.value() ? Verdict::stop : Verdict::proceed;
  }

  void observe(TrialId trial, int epoch, const Losses& losses) override {
    if (trial >= std::ssize(curves_)) curves_.resize(trial + 1);
    Curve& curve = curves_[trial];
    curve.best = std::min(curve.best, losses.first);
    if (epoch < grace_) return;
    const double average = (curve.sum += losses.first) / ++curve.count;
    if (std::isfinite(average)) averages_.try_emplace(epoch, 0.5).first->second.add(average);
  }

 private:
  static constexpr std::size_t fewest_peers = 3;
  struct Curve {
    double best = INFINITY, sum = 0;
    int count = 0;
  };

  int grace_;
  std::vector<Curve> curves_;                          // By trial.
  std::unordered_map<int, RunningQuantile> averages_;  // By epoch.
};

}  // namespace hpsweep
