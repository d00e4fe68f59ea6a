#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <concepts>
#include "sweep/history/history.hpp"
#include "sweep/policy/policy.hpp"
#include "sweep/study/budget_stops.hpp"
#include "sweep/study/changes.hpp"
#include "sweep/study/checkpointing.hpp"
#include "sweep/study/node_health.hpp"
#include "sweep/study/non_savers.hpp"

namespace hpsweep {

template <class T, class... Kinds>
concept is_one_of = (std::same_as<T, Kinds> || ...);

struct Decision {
  Verdict verdict = Verdict::proceed;
  CheckpointPlan checkpoint;
};

struct FreeSlot {
  int number = 0;
  int ranks = 1;
  double gpu_share = 1, load = 1;  // As in Assignment.
};

// It has 31 bits, since NumPy and others take no more.
std::uint64_t seed_of(const Config& config, const TrialRecord& trial);

// Takes a sweep's trials from creation to end, by the policy's plans, with no MPI, clock, file or
// thread. Each event leaves records behind; write them to the journal before acting on its answer.
// To resume, replay them.
class Study {
 public:
  explicit Study(Config config);
  Study(const Study&) = delete;
  Study& operator=(const Study&) = delete;

  void replay(const Record& record);
  std::vector<Record> take_records() { return std::exchange(records_, {}); }

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const History& history() const { return history_; }
  [[nodiscard]] const Policy& policy() const { return policy_; }
  [[nodiscard]] const NewTrials& new_trials() const { return policy_.new_trials(); }
  NewTrials& new_trials() { return policy_.new_trials(); }
  [[nodiscard]] const NodeHealth& health() const { return health_; }
  NodeHealth& health() { return health_; }
  [[nodiscard]] const Checkpointing& checkpointing() const { return checkpointing_; }
  [[nodiscard]] const NonSavers& non_savers() const { return non_savers_; }
  NonSavers& non_savers() { return non_savers_; }
  Changes& changes() { return changes_; }

  void launch(Launched launched);
  // In place of launch(): the last leader's trials are paused, and the other jobs' go on.
  void take_over(const Led& led);
  // Pauses what still runs in that job.
  void leave(const Left& left);
  // Whether the run that a job has announced is the trial's latest, and may go on.
  [[nodiscard]] bool can_adopt(const std::string& job, TrialId trial, int run) const;
  void adopt(const Adopted& run, double saved_at);
  // Those that have failed run again.
  void retry(const std::vector<TrialId>& trials);
  void retry_failed();
  // Pauses what still runs. If the budget is spent, it stops all trials that have not ended.
  void close(Closed closed);
  // These records call for no decision.
  template <class Held>
    requires is_one_of<Held, Joined, Stopping, Versioned, GpuUsed, Ticked, Returned, Found, Waited,
                       LackedSpace, Curtailed, Attribute>
  void note(Held record) {
    emit(std::move(record));
  }
  void note_time(double now) { policy_.note_time(now); }

  // For how long sweep.budget still lets trials train.
  void set_seconds_left(double seconds) { policy_.set_seconds_left(seconds); }

  // Whether a trial is still to be started or resumed.
  [[nodiscard]] bool has_work() const;
  // False also if all such trials have to wait for slots of other sizes.
  [[nodiscard]] bool has_work_for(const std::vector<int>& sizes) const;
  // False while the slot has to rest, until other trials have shown what is to blame for a fault.
  [[nodiscard]] bool takes_work(int slot, double now) const {
    return health_.takes_work(slot, now) && !non_savers_.holds_trials_back();
  }
  // Work for a free slot, if there is any for now. A new trial needs a suggestion that is ready.
  std::optional<Assignment> next(FreeSlot slot, double now, TimeLeft left = TimeLeft::plenty);
  // Where trials differ in their demands, these take its place. See Policy::plan_ahead(). The
  // second returns false if it can do nothing for now.
  void stop_unwanted(double now) { carry_out(policy_.plan_stops(), now); }
  bool plan_ahead(double now);
  // A trial that has failed on a suspect slot, is to be tried on this one, and now waits.
  std::optional<TrialId> take_test(int slot, const std::function<bool(TrialId)>& fits);
  Assignment start(TrialId id, FreeSlot slot, double now, TimeLeft left);

  // Events of a running trial. `own` is a checkpoint that its code has saved with the report.
  Decision report(TrialId trial, EpochReport report, TimeLeft left, double now,
                  const std::optional<Checkpoint>& own = {});
  // `corrects` lets it replace the value of the sweep's metric.
  void amend(TrialId trial, int epoch, Metrics metrics, bool corrects = false);
  // The trial left its loop of its own accord, after its latest report.
  Decision conclude(TrialId trial, bool can_checkpoint);
  // It has been told to save. Its next reports may come before the checkpoint is whole.
  void saving(TrialId trial, double now) { checkpointing_.set_saved_at(trial, now); }
  void saved(TrialId trial, const Checkpoint& checkpoint, double now) {
    checkpointing_.saved(trial, checkpoint, now);
  }
  // Returns false if a note was left out, because the sweep has most_note_names already.
  bool add_notes(TrialId trial, const Params& notes);
  static constexpr std::size_t most_note_names = 100;
  // Stops it at its next report.
  void ask_to_stop(TrialId trial);
  // `epoch` is that of a report that is about to come.
  void stop_for_budget(TrialId trial, std::optional<int> epoch = {});
  void returned(TrialId trial, double now);
  void skipped(TrialId trial, std::string reason, double now);
  void paused(TrialId trial, double now) { end(trial, TrialState::paused, "", now); }
  // It is paused, and gets that share of a GPU in its next run.
  void enlarge(TrialId trial, double gpu_share, double now);
  // It starts again from an earlier checkpoint, or from nothing.
  void lost_checkpoint(TrialId trial, double now);

  // These two also take a paused trial, and leave one that has ended as it is.
  void failed(TrialId trial, const std::string& error, double now);
  void stopped(TrialId trial, double now);
  // SIGKILL ended a rank of this paused trial, and no other. Returns whether that has happened too
  // often at one point of the trial to be chance.
  bool killed(TrialId trial);

 private:
  void emit(Record record);
  void resume(double now);
  std::optional<TrialId> choose_trial(FreeSlot slot, double now);
  void carry_out(Plan plan, double now);
  void measure_in_steps(EpochReport& report);
  void await_slot(TrialId trial);
  void reopen(TrialId trial);
  void finish(TrialId trial, double now);
  void end(TrialId trial, TrialState state, const std::string& error, double now);

  Config config_;
  History history_;
  Policy policy_;
  Checkpointing checkpointing_;
  NodeHealth health_;
  NonSavers non_savers_;
  BudgetStops budget_stops_;
  Changes changes_;
  std::vector<Record> records_;
};

}  // namespace hpsweep
