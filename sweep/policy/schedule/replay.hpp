#pragma once

#include <map>

#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Changes a single trial's parameters after given epochs, and keeps its weights.
class Replay final : public Scheduler {
 public:
  Replay(Space space, std::map<int, Params> changes)
      : space_(std::move(space)), changes_(std::move(changes)) {}

  [[nodiscard]] Verdict judge(TrialId /*trial*/, const Stretch& stretch) const override {
    return changes_.contains(stretch.epoch) ? Verdict::pause : Verdict::proceed;
  }
  void park(const TrialRecord& trial) override { parked_ = trial.id; }
  void unpark(TrialId /*trial*/) override { parked_.reset(); }
  [[nodiscard]] std::optional<TrialId> promotion(bool /*new_trials_remain*/) const override {
    return parked_;
  }

  [[nodiscard]] std::optional<Params> new_params(const TrialRecord& trial) const override {
    const auto later = changes_.upper_bound(trial.epochs());
    if (later == changes_.begin()) return std::nullopt;
    Params params = trial.params;
    for (const auto& [name, value] : std::prev(later)->second) set_named(params, name, value);
    return space_.with_derived(std::move(params));
  }

 private:
  Space space_;
  std::map<int, Params> changes_;
  std::optional<TrialId> parked_;
};

}  // namespace hpsweep
