#pragma once

#include <memory>
#include <optional>
#include <set>

#include "sweep/history/history.hpp"
#include "sweep/policy/judge.hpp"
#include "sweep/policy/new_trials.hpp"
#include "sweep/policy/patience.hpp"
#include "sweep/policy/plan.hpp"
#include "sweep/policy/schedule/scheduler.hpp"
#include "sweep/policy/tail.hpp"
#include "sweep/policy/trial_length.hpp"
#include "sweep/policy/waiting_trials.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// Says what runs next, and how far. The searcher, the scheduler and the rules of [stop] are all
// behind it. It writes no record: it answers with verdicts and plans, and learns from the records
// that the study makes of them. So a replay of the journal rebuilds it.
class Policy {
 public:
  Policy(const Config& config, const History& history);
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;

  // The first comes before the history takes a record, and the second afterwards.
  void before(const Record& record);
  void observe(const Record& record);
  // The trial is paused, and may run again. A replay leaves this out, and a launch makes up for it.
  void enqueue(TrialId trial);
  // In place of enqueue(): the trial runs again only once all new trials have started.
  void defer(TrialId trial) { deferred_.insert(trial); }

  // For how long sweep.budget still lets trials train.
  void set_seconds_left(double seconds);
  // For stop.after. It is in Unix seconds.
  void note_time(double now);

  // For a slot of that many ranks. Carry the plan out, and ask again until a plan runs a trial or
  // is empty.
  Plan plan_for_slot(int ranks);
  // Where trials differ in their demands, the caller picks among the waiting ones. The first of
  // these stops those that are no longer wanted. The second is a step towards having one more wait.
  [[nodiscard]] Plan plan_stops() const;
  Plan plan_ahead();
  // Whether so many trials wait for other sizes that a job with these should create no more.
  [[nodiscard]] bool is_flooded_for(const std::vector<int>& sizes) const;
  // Whether the budget lasts for only a few more trials, one after the other.
  [[nodiscard]] bool is_budget_short() const {
    return situation_.seconds_left < 8 * length_.seconds();
  }

  // Of a report that the history has yet to take.
  [[nodiscard]] Verdict judge(TrialId trial, const EpochReport& report) const;
  // After a new epoch of a trial that can save, and is not about to end.
  [[nodiscard]] Plan plan_after_epoch(TrialId trial) const;
  // No report of less progress can end the trial by its metrics.
  [[nodiscard]] double next_judged(TrialId trial) const;
  // Whether metrics that the history has yet to take meet a rule of stop.trial.
  [[nodiscard]] bool stops_trial(TrialId trial, const Metrics& metrics) const;

  // Whether a trial is still to be started or resumed.
  [[nodiscard]] bool has_work() const {
    return !waiting_.empty() || !parked_.empty() || !deferred_.empty() || new_trials_.remain();
  }
  // False if there is no work, or if all of it has to wait for slots of other sizes.
  [[nodiscard]] bool has_work_for(const std::vector<int>& sizes) const;
  [[nodiscard]] const WaitingTrials& waiting() const { return waiting_; }
  [[nodiscard]] bool time_is_up() const { return time_is_up_; }  // That of stop.after.
  // The trial that met a rule of stop.sweep.
  [[nodiscard]] std::optional<TrialId> goal_met_by() const { return goal_met_by_; }
  [[nodiscard]] const NewTrials& new_trials() const { return new_trials_; }
  NewTrials& new_trials() { return new_trials_; }

 private:
  [[nodiscard]] bool meets(const std::vector<Threshold>& rules, TrialId trial,
                           const Metrics& metrics) const;
  [[nodiscard]] std::int64_t trials_left() const;
  void limit_new_trials();
  void check_goal(TrialId trial, const Metrics& metrics);
  void unpark(TrialId trial);
  void dequeue(TrialId trial);
  [[nodiscard]] bool fits(TrialId trial, int ranks) const;
  [[nodiscard]] bool saves_budget_for_other_sizes() const;
  [[nodiscard]] bool is_for_stagnant_group(TrialId trial) const;
  [[nodiscard]] std::vector<TrialId> unwanted_trials() const;
  void enqueue_deferred();
  Plan plan_for_others(int ranks);
  [[nodiscard]] Plan plan_for_waiting(int ranks) const;
  Plan plan_for_parked(int ranks);
  [[nodiscard]] Plan promote(TrialId trial, int ranks) const;

  const Config& config_;
  const History& history_;
  Situation situation_;
  std::unique_ptr<Scheduler> scheduler_;
  Judge judge_;
  Patience patience_;
  TrialLength length_;
  NewTrials new_trials_;
  Tail tail_;
  WaitingTrials waiting_;
  std::set<TrialId> deferred_;
  std::set<TrialId> obsolete_;  // They were created ahead, in a space that has since changed.
  std::set<TrialId> parked_;    // Paused trials that go on only if the scheduler says so.
  std::optional<TrialId> goal_met_by_;
  bool time_is_up_ = false;
};

}  // namespace hpsweep
