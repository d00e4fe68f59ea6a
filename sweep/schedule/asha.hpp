#pragma once

#include <algorithm>
#include <map>

#include "sweep/schedule/quantile.hpp"
#include "sweep/schedule/scheduler.hpp"

namespace hpsweep {

// Asynchronous successive halving. At the rungs grace * reduction^k, a trial goes on only if its
// loss is within the best 1/reduction of those that reached the rung before it.
class Asha final : public Scheduler {
 public:
  Asha(int grace, double reduction, int max_epochs)
      : grace_(grace), reduction_(std::max(reduction, least_reduction)), max_epochs_(max_epochs) {}

  [[nodiscard]] Verdict judge(TrialId trial, int epoch, double loss) const override;
  void observe(TrialId trial, int epoch, double loss) override;

 private:
  // Every epoch is a rung already. Nearer to 1, the rungs outnumber what a double can count.
  static constexpr double least_reduction = 1 + 1e-12;

  // The highest rung up to `epoch`, unless the trial has had it. Skipped rungs stay skipped.
  [[nodiscard]] std::optional<double> due_rung(TrialId trial, int epoch) const;

  int grace_;
  double reduction_;
  int max_epochs_;
  std::map<double, RunningQuantile> rungs_;
  std::vector<double> last_rung_;  // By trial.
};

}  // namespace hpsweep
