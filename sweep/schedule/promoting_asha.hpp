#pragma once

#include <map>
#include <set>

#include "sweep/schedule/rungs.hpp"
#include "sweep/schedule/scheduler.hpp"

namespace hpsweep {

// ASHA as its paper has it. Every trial pauses at every rung, and a free slot takes the best paused
// trial among the top floor(n / reduction) of the highest rung that has one. Ties go by arrival.
class PromotingAsha final : public Scheduler {
 public:
  PromotingAsha(int grace, double reduction, int max_epochs)
      : rungs_(grace, reduction, max_epochs) {}

  [[nodiscard]] Verdict judge(TrialId trial, int epoch, double loss) const override;
  void observe(TrialId trial, int epoch, double loss) override;
  void park(const TrialRecord& trial) override;
  void unpark(TrialId trial) override;
  [[nodiscard]] std::optional<TrialId> promotion(bool new_trials_remain) const override;

 private:
  struct Result {
    double loss = 0;
    std::size_t arrival = 0;
    TrialId trial = 0;
    auto operator<=>(const Result&) const = default;
  };
  struct Rung {
    std::set<Result> top, rest, parked;
  };

  Rungs rungs_;
  std::map<double, Rung, std::greater<>> results_;
  std::unordered_map<TrialId, Result> latest_;
};

}  // namespace hpsweep
