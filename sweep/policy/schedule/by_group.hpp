#pragma once

#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Gives each group of sweep.group_by a scheduler of its own, which sees only that group's trials.
class SchedulerByGroup final : public Scheduler {
 public:
  // It takes the group's values.
  using Maker = std::function<std::unique_ptr<Scheduler>(const Params&)>;
  explicit SchedulerByGroup(Maker make) : make_(std::move(make)) {}

  [[nodiscard]] Verdict judge(TrialId trial, const Stretch& stretch) const override {
    return of(trial).judge(trial, stretch);
  }
  [[nodiscard]] double next_judged(TrialId trial) const override {
    return of(trial).next_judged(trial);
  }
  void observe(TrialId trial, const Stretch& stretch) override {
    of(trial).observe(trial, stretch);
  }
  [[nodiscard]] std::optional<double> last_rung(TrialId trial) const override {
    return of(trial).last_rung(trial);
  }

  void attach(const Situation& situation) override { sweep_ = &situation; }
  void note(const Record& record) override;
  [[nodiscard]] bool has_news() const override;
  std::optional<CourseNews> take_news() override;
  void take(const std::shared_ptr<const Outlook>& outlook) override;

  [[nodiscard]] Advice advise(const History& history, TrialId trial) const override {
    return of(trial).advise(history, trial);
  }
  void park(const TrialRecord& trial) override { of(trial.id).park(trial); }
  void unpark(TrialId trial) override { of(trial).unpark(trial); }
  void forget(TrialId trial) override { of(trial).forget(trial); }
  [[nodiscard]] std::optional<TrialId> promotion(bool new_trials_remain) const override;
  [[nodiscard]] std::optional<TrialId> unpromotable(std::int64_t unended) override;
  [[nodiscard]] std::optional<Params> new_params(const TrialRecord& trial) const override {
    return of(trial.id).new_params(trial);
  }

 private:
  [[nodiscard]] const History& history() const { return sweep_->history; }
  [[nodiscard]] Scheduler& of(TrialId trial) const {
    return *schedulers_.at(history()[trial].group);
  }

  Maker make_;
  const Situation* sweep_ = nullptr;
  std::vector<std::unique_ptr<Scheduler>> schedulers_;  // By the history's numbers of the groups.
  std::size_t last_with_news_ = 0;
};

}  // namespace hpsweep
