#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "sweep/history/history.hpp"
#include "sweep/study/checkpoint_plan.hpp"
#include "sweep/study/emit.hpp"
#include "sweep/study/retention.hpp"

namespace hpsweep {

// Decides when a trial saves, and which checkpoints are kept or released. A trial that may run
// again keeps its latest checkpoint, and all that its own code has saved. That holds for a failed
// trial too. Trials that have completed or stopped compete for their group's checkpoint.keep
// places.
class Checkpointing {
 public:
  Checkpointing(const Config& config, const History& history, Emit emit);

  // The first plan of a run.
  CheckpointPlan begin_run(TrialId trial, TimeLeft left, double now);
  // After the trial's latest report. It fills in the facts that it knows itself: whether the
  // end is near, the unsaved seconds and whether the weights earn keeping.
  [[nodiscard]] CheckpointPlan plan(TrialId trial, CheckpointFacts facts, double now) const;
  // For a trial that has left its loop.
  [[nodiscard]] CheckpointPlan last_plan(TrialId trial, bool can_save) const;
  // Whether the trial would keep its weights if it ended with the score that it has.
  [[nodiscard]] bool would_keep(const TrialRecord& trial) const {
    const auto group = retentions_.find(trial.group);
    return group == retentions_.end() ? config_.keep > 0 : group->second.would_keep(trial);
  }
  // checkpoint.interval counts from this time.
  void set_saved_at(TrialId trial, double time) { saved_at_[trial] = time; }
  void saved(TrialId trial, const Checkpoint& checkpoint, double now);

  // These three release what the event has made useless.
  void paused(TrialId trial);
  // `more_repeats_come` is false once the sweep creates no further trials.
  void ended(TrialId trial, bool more_repeats_come);
  // The sweep is done, so no later trial can change the ranking.
  void keep_only_the_best();
  // A trial that has failed is about to run again.
  void prepare_retry(TrialId trial);

  void release_latest(TrialId trial);
  void release_all(TrialId trial);
  void release_unneeded(TrialId trial);

 private:
  [[nodiscard]] bool next_may_be_last(const TrialRecord& trial, int epoch) const;
  [[nodiscard]] bool earns_keeping(const TrialRecord& trial) const;
  [[nodiscard]] double loss_of(const TrialRecord& trial, const Checkpoint& checkpoint) const;
  [[nodiscard]] const Checkpoint* best_checkpoint(const TrialRecord& trial) const;
  [[nodiscard]] std::vector<const Checkpoint*> needed(const TrialRecord& trial) const;
  Retention& retention_of(TrialId trial);
  void release(TrialId trial, std::string file);

  const Config& config_;
  const History& history_;
  Emit emit_;
  std::map<int, Retention> retentions_;           // By group, once a trial of it has ended.
  std::unordered_map<TrialId, double> saved_at_;  // Of running trials. At first, the run's start.
};

// Whether the trial is to take over a donor's weights, but has not saved those of its own score.
bool copy_would_lose_score(const History& history, const TrialRecord& trial);

}  // namespace hpsweep
