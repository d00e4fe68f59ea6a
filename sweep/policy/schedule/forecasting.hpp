#pragma once

#include <deque>
#include <set>
#include <unordered_set>

#include "sweep/policy/forecast/outlook.hpp"
#include "sweep/policy/schedule/audits.hpp"
#include "sweep/policy/schedule/ladder.hpp"
#include "sweep/policy/schedule/scheduler.hpp"
#include "sweep/policy/schedule/starting_cost.hpp"

namespace hpsweep {

// The coordinator's half of the scheduler `auto`. At each rung, a trial goes on if the latest
// Outlook takes it to be worth as much as a new trial. Until there is one, it goes by the first
// rung alone.
class Forecasting final : public Scheduler {
 public:
  // No trial is stopped before it has made the progress `grace`.
  explicit Forecasting(double grace) : grace_(grace) {}

  void attach(const Situation& situation) override { sweep_ = &situation; }
  [[nodiscard]] Verdict judge(TrialId trial, const Stretch& stretch) const override;
  [[nodiscard]] double next_judged(TrialId trial) const override;
  void observe(TrialId trial, const Stretch& stretch) override;
  void note(const Record& record) override;

  [[nodiscard]] bool has_news() const override { return !changed_.empty(); }
  std::optional<CourseNews> take_news() override;
  void take(const std::shared_ptr<const Outlook>& outlook) override { outlook_ = outlook; }

 private:
  using Entry = std::pair<Losses, TrialId>;
  struct Trial {
    Ascent ascent;
    StartingCost::Trial start;
    // Its progress and losses at each report, unless the config says how long a trial is.
    std::vector<std::pair<double, Losses>> reports;
    std::optional<Losses> score;  // Its entry in scores_.
    std::optional<double> first_violation;
    bool is_unstoppable = false;
    double promise = 1;  // At its last rung. See Outlook::promise().
  };

  [[nodiscard]] const History& history() const { return sweep_->history; }
  [[nodiscard]] std::optional<double> share_at(TrialId trial, const Stretch& stretch) const;
  [[nodiscard]] bool can_foresee_constraints() const;
  [[nodiscard]] bool is_on_front(const Course& course) const;
  [[nodiscard]] bool would_win(TrialId trial, const Ascent& ascent, double progress) const;
  [[nodiscard]] bool leads_rung(TrialId trial, const Course& course) const;
  [[nodiscard]] bool outlasts_budget(TrialId trial, const Stretch& stretch, double share) const;
  [[nodiscard]] double promise_of(TrialId trial, const Course& course) const;
  [[nodiscard]] bool is_sweep_worth_waiting_for(TrialId trial, double promise) const;
  [[nodiscard]] Course course_of(TrialId trial) const;

  void set_rungs(std::vector<double> rungs);
  bool advance(TrialId trial, double share, const Losses& losses);
  void set_score(TrialId trial, std::optional<Losses> score);
  void created(TrialId trial, const Params& params);
  void ended(const TrialRecord& trial);

  double grace_;
  const Situation* sweep_ = nullptr;
  std::deque<Trial> trials_;  // By number.
  std::vector<double> rungs_, spent_;
  double length_ = 0;  // The progress of a full training, unless the config has a limit.

  std::vector<std::set<Entry>> readings_;   // By rung, of the trials that have not failed.
  std::set<Entry> scores_;                  // That are certain, however the trials go on.
  std::unordered_set<std::size_t> points_;  // The hashes of all trials' parameters.
  StartingCost starting_cost_;
  bool constraints_vary_ = false;  // In the course of one trial.
  Audits audits_;
  std::set<TrialId> coming_audits_;

  std::set<TrialId> changed_;  // Since take_news().
  std::shared_ptr<const Outlook> outlook_;
};

}  // namespace hpsweep
