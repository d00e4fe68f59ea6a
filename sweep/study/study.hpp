#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "sweep/history/history.hpp"
#include "sweep/policy/schedule/scheduler.hpp"
#include "sweep/study/checkpoint_plan.hpp"
#include "sweep/study/retention.hpp"
#include "sweep/study/search_queue.hpp"
#include "sweep/study/slot_health.hpp"

namespace hpsweep {

struct Decision {
  Verdict verdict = Verdict::proceed;
  CheckpointPlan checkpoint;
};

// It has 31 bits, since NumPy and others take no more.
std::uint64_t seed_of(const Config& config, const TrialRecord& trial);

// Makes every decision about a sweep's trials, with no MPI, clock, file or thread. Each event
// leaves records behind; write them to the journal before acting on its answer. To resume, replay
// them.
class Study {
 public:
  explicit Study(Config config);
  Study(const Study&) = delete;
  Study& operator=(const Study&) = delete;

  void replay(const Record& record);
  std::vector<Record> take_records() { return std::exchange(records_, {}); }

  void launch(Launched launched);
  // In place of launch(): the last leader's trials are paused, and the other jobs' go on.
  void take_over(const Led& led);
  void note(Joined job) { emit(std::move(job)); }
  // Pauses what still runs in that job.
  void leave(const Left& left);
  // Whether the run that a job has announced is the trial's latest, and may go on.
  [[nodiscard]] bool can_adopt(const std::string& job, TrialId trial, int run) const;
  void adopt(const Adopted& run, double saved_at);
  // Those that have failed run again.
  void retry(const std::vector<TrialId>& trials);
  void note(Stopping stopping) { emit(std::move(stopping)); }
  void note(Versioned code) { emit(std::move(code)); }
  void note(GpuUsed used) { emit(used); }
  void note(Found finding) { emit(std::move(finding)); }
  void retry_failed();
  // It takes each request once.
  void add(Added added);
  // Pauses what still runs.
  void close(Closed closed);

  // Work for a free slot, if there is any for now. A new trial needs a suggestion that is ready.
  std::optional<Assignment> next(int slot, double now, TimeLeft left = TimeLeft::plenty);
  // False while trials fail on that slot and may be sound.
  [[nodiscard]] bool takes_work(int slot, double now) const;
  [[nodiscard]] bool is_broken(int slot) const { return health_.is_broken(slot); }
  void clear_suspect_slots() { health_.clear_suspects(); }

  // Asks the search service for enough suggestions to start this many new trials.
  void request_suggestions(int trials);
  std::optional<SearchRequest> take_search_request();
  bool suggested(Suggested answer) { return search_.add(std::move(answer)); }
  [[nodiscard]] int suggestions_in_hand() const { return search_.ready_or_pending(); }
  // How many of the sweep's last trials may start in the order of their expected durations.
  [[nodiscard]] int tail_length() const;
  [[nodiscard]] bool awaits_suggestion() const {
    return new_trials_remain() && !can_create_trial();
  }

  // Events of a running trial. `own` is a checkpoint that its code has saved with the report.
  Decision report(TrialId trial, const EpochReport& report, TimeLeft left, double now,
                  const std::optional<Checkpoint>& own = {});
  // No report of an earlier epoch can end the trial by its metrics.
  [[nodiscard]] int next_judged_epoch(TrialId trial) const;
  void asked(Asked record);
  void amend(TrialId trial, int epoch, Metrics metrics);
  // The trial left its loop of its own accord, after its latest report.
  Decision conclude(TrialId trial, bool can_checkpoint);
  // It has been told to save. Its next reports may come before the checkpoint is whole.
  void saving(TrialId trial, double now) { runs_.at(trial).saved_at = now; }
  void saved(TrialId trial, const Checkpoint& checkpoint, double now);
  void returned(TrialId trial, double now);
  void skipped(TrialId trial, std::string reason, double now);
  // Returns false if a note was left out, because the sweep has most_note_names already.
  bool add_notes(TrialId trial, const Params& notes);
  static constexpr std::size_t most_note_names = 100;
  void paused(TrialId trial, double now);
  // It starts again from an earlier checkpoint, or from nothing.
  void lost_checkpoint(TrialId trial, double now);

  // These two also take a paused trial, and leave one that has ended as it is.
  // With `pin`, its checkpoint stays however many better trials there are.
  void failed(TrialId trial, const std::string& error, double now, bool pin = false);
  void stopped(TrialId trial, double now);
  // SIGKILL ended a rank of this paused trial, and no other. Returns whether that has happened too
  // often at one point of the trial to be chance.
  bool killed(TrialId trial);
  // Stops a running trial at its next report.
  void ask_to_stop(TrialId trial);

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const History& history() const { return history_; }
  // Whether a trial is still to be started or resumed.
  [[nodiscard]] bool has_work() const;
  // sweep.give_up_after trials have failed, and no slot still runs its first trial: that one may
  // yet show that the fault was the other slots'.
  [[nodiscard]] bool gave_up() const;
  // What counts towards trial.timeout: all its runs since it was created or last failed.
  [[nodiscard]] double attempt_seconds(TrialId trial) const;
  // The trial that met a rule of stop.sweep.
  [[nodiscard]] std::optional<TrialId> goal_met_by() const { return goal_met_by_; }

  struct SlotWarning {
    int slot = 0;
    bool broken = false;  // Otherwise it is only suspected.
  };
  std::vector<SlotWarning> take_slot_warnings() { return std::exchange(slot_warnings_, {}); }
  // What the user should hear of changes to the sweep.
  std::vector<std::string> take_news() { return std::exchange(news_, {}); }

 private:
  struct Run {
    int slot = 0;
    double saved_at = 0;
    bool reported = false;
  };

  void apply(const Record& record);
  void emit(Record record);
  void resume(double now);
  void tell_searcher(TrialId trial);
  void tell_searcher_as_if_stopped(TrialId trial);
  void tell_searcher_again();
  void accept_changes();
  Params take_point();
  bool supply_new_params(TrialId trial);
  [[nodiscard]] bool new_trials_remain() const;
  [[nodiscard]] bool can_create_trial() const;
  [[nodiscard]] bool too_many_failed() const;
  TrialId create_trial();
  void await_slot(TrialId trial);
  void unpark(TrialId trial);
  [[nodiscard]] bool others_have_trained_less(const TrialRecord& trial) const;
  Scheduler::Advice follow_advice(TrialId trial);
  void release(TrialId trial, std::string file);
  void check_goal(TrialId trial, const Metrics& metrics);
  [[nodiscard]] Verdict judge(const TrialRecord& trial, const EpochReport& report) const;
  [[nodiscard]] bool earns_checkpoint(const TrialRecord& trial) const;
  std::optional<TrialId> choose_trial(int slot, double now);
  std::optional<TrialId> choose_long_trial();
  [[nodiscard]] std::deque<TrialId> plan_tail(std::int64_t uncreated) const;
  void note_working_slot(int slot, TrialId trial);
  void end(TrialId trial, TrialState state, const std::string& error, double now);
  void reopen(TrialId trial);
  void finish(TrialId trial, double now);
  void release_unneeded(TrialId trial);
  void release_all(TrialId trial);
  void compete_for_keeping(TrialId trial);

  Config config_;
  History history_;
  Retention retention_;
  SlotHealth health_;
  SearchQueue search_;
  std::unique_ptr<Scheduler> scheduler_;
  std::vector<Record> records_;

  std::set<TrialId> waiting_, parked_;
  std::deque<TrialId> owed_repeats_;  // Configurations.
  std::optional<TrialId> goal_met_by_;
  bool any_report_ = false;
  std::set<TrialId> pinned_;
  std::unordered_map<TrialId, int> kills_;               // Since the trial's latest new epoch.
  std::unordered_map<TrialId, double> earlier_seconds_;  // Of its attempts that failed.

  // Of this launch only.
  std::unordered_map<TrialId, Run> runs_;
  std::deque<TrialId> tail_order_;  // The trials to start next. Some may be yet to be created.
  std::vector<SlotWarning> slot_warnings_;
  std::vector<std::string> news_;
  int sent_space_ = 0;  // The version that the search service has.
  int failures_before_report_ = 0;
  int failures_by_unknown_metric_ = 0;         // One that no trial has reported.
  std::unordered_map<int, double> failed_at_;  // By slot: the latest of those failures.
};

}  // namespace hpsweep
