#pragma once

#include <map>

#include "sweep/policy/schedule/quantile.hpp"
#include "sweep/policy/schedule/rungs.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Asynchronous successive halving. At the rungs grace * reduction^k, a trial goes on only if its
// loss is within the best 1/reduction of those that reached the rung before it.
class Asha final : public Scheduler {
 public:
  Asha(int grace, double reduction, int max_epochs) : rungs_(grace, reduction, max_epochs) {}

  [[nodiscard]] Verdict judge(TrialId trial, int epoch, const Losses& losses) const override;
  [[nodiscard]] int next_judged_epoch(TrialId trial) const override {
    return rungs_.next_epoch(trial);
  }
  void observe(TrialId trial, int epoch, const Losses& losses) override;

 private:
  Rungs rungs_;
  std::map<double, RunningQuantile> cut_offs_;  // By rung.
};

}  // namespace hpsweep
