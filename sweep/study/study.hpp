#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "sweep/history/history.hpp"
#include "sweep/schedule/scheduler.hpp"
#include "sweep/search/searcher.hpp"
#include "sweep/study/retention.hpp"
#include "sweep/study/slot_health.hpp"

namespace hpsweep {

// A trial for a slot to train.
struct Assignment {
  TrialId trial = 0;
  int run = 0;  // 1 at its first start. Tells this run's messages from an earlier one's.
  std::uint64_t seed = 0;
  Params params;
  std::optional<Checkpoint> resume_from;
  // Not `proceed` if that checkpoint is of its last epoch: only the code after the loop is left.
  Verdict verdict = Verdict::proceed;

  void fields(auto& visit) { visit(trial, run, seed, params, resume_from, verdict); }
};

struct EpochReport {
  int epoch = 0;
  double seconds = 0;
  Metrics metrics;
  bool last = false;
  bool can_checkpoint = false;

  void fields(auto& visit) { visit(epoch, seconds, metrics, last, can_checkpoint); }
};

struct Decision {
  Verdict verdict = Verdict::proceed;
  bool checkpoint = false;
  void fields(auto& visit) { visit(verdict, checkpoint); }
};

// It has 31 bits, since NumPy and others take no more.
std::uint64_t seed_of(const Config& config, const TrialRecord& trial);

// Makes every decision of a sweep, with no MPI, clock, file or thread. Each event leaves records
// behind; write them to the journal before acting on its answer. To resume, replay them.
class Study {
 public:
  explicit Study(Config config);
  Study(const Study&) = delete;
  Study& operator=(const Study&) = delete;

  void replay(const Record& record);
  std::vector<Record> take_records() { return std::exchange(records_, {}); }

  void launch(Launched launched);
  void note(Allocated allocation) { emit(std::move(allocation)); }
  void note(Found finding) { emit(std::move(finding)); }
  void retry_failed();
  // Pauses what still runs.
  void close(Closed closed);

  // Work for a free slot, if there is any for now.
  std::optional<Assignment> next(int slot, double now);

  // Events of a running trial. `pause` says that the launch is about to end.
  Decision report(TrialId trial, const EpochReport& report, bool pause, double now);
  void amend(TrialId trial, int epoch, Metrics metrics);
  // The trial left its loop of its own accord, after its latest report.
  Decision conclude(TrialId trial, bool can_checkpoint);
  void saved(TrialId trial, const Checkpoint& checkpoint, double now);
  void returned(TrialId trial, double now);
  void paused(TrialId trial, double now);
  // It starts again from an earlier checkpoint, or from nothing.
  void lost_checkpoint(TrialId trial, double now);

  // These two also take a paused trial, and leave one that has ended as it is.
  void failed(TrialId trial, const std::string& error, double now);
  void stopped(TrialId trial, double now);
  // Stops a running trial at its next report.
  void ask_to_stop(TrialId trial) { runs_.at(trial).asked_to_stop = true; }

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const History& history() const { return history_; }
  // Whether a trial is still to be started or resumed.
  [[nodiscard]] bool has_work() const;
  [[nodiscard]] bool gave_up() const;
  // The trial that met a rule of stop.sweep.
  [[nodiscard]] std::optional<TrialId> goal_met_by() const { return goal_met_by_; }

  struct SlotNews {
    int slot = 0;
    bool broken = false;  // Otherwise it is suspected, and rests.
  };
  std::vector<SlotNews> take_slot_news() { return std::exchange(slot_news_, {}); }

 private:
  struct Run {
    int slot = 0;
    double saved_at = 0;
    bool reported = false;
    bool asked_to_stop = false;
  };

  void emit(Record record);
  void tell_searcher(TrialId trial);
  void tell_searcher_as_if_stopped(TrialId trial);
  [[nodiscard]] bool new_trials_remain() const;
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
  void note_working_slot(int slot, TrialId trial);
  void end(TrialId trial, TrialState state, const std::string& error, double now);
  void reopen(TrialId trial);
  void release_unneeded(TrialId trial);
  void release_all(TrialId trial);
  void compete_for_keeping(TrialId trial);

  Config config_;
  History history_;
  Retention retention_;
  SlotHealth health_;
  std::unique_ptr<Searcher> searcher_;
  std::unique_ptr<Scheduler> scheduler_;
  std::vector<Record> records_;

  std::set<TrialId> waiting_, parked_;
  std::deque<TrialId> owed_repeats_;  // Configurations.
  std::optional<TrialId> goal_met_by_;
  bool any_report_ = false;

  // Of this launch only.
  std::unordered_map<TrialId, Run> runs_;
  std::set<int> broken_slots_;
  std::vector<SlotNews> slot_news_;
  int failures_before_report_ = 0;
};

}  // namespace hpsweep
