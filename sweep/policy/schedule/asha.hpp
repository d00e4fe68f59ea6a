#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "sweep/policy/schedule/quantile.hpp"
#include "sweep/policy/schedule/rungs.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Asynchronous successive halving. At each rung, a trial goes on only if it is within the best
// 1/reduction of those that reached the rung before it.
class Asha final : public Scheduler {
 public:
  // `scalar` is Objective::scalar().
  explicit Asha(Rungs rungs, bool scalar = true) : rungs_(std::move(rungs)), scalar_(scalar) {}

  [[nodiscard]] Verdict judge(TrialId trial, const Stretch& stretch) const override;
  [[nodiscard]] double next_judged(TrialId trial) const override { return rungs_.next(trial); }
  void observe(TrialId trial, const Stretch& stretch) override;
  [[nodiscard]] std::optional<double> last_rung(TrialId trial) const override {
    return rungs_.last(trial);
  }

 private:
  // The trials that were compared at one progress.
  struct Cohort {
    RunningQuantile cut_off;
    std::vector<Losses> results;  // With several metrics or constraints, no number is the cut-off.
  };

  [[nodiscard]] bool is_behind(const Cohort& cohort, const Losses& losses) const;

  Rungs rungs_;
  bool scalar_;
  std::map<double, Cohort> cohorts_;
};

}  // namespace hpsweep
