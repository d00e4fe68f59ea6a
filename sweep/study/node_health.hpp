#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sweep/history/history.hpp"

namespace hpsweep {

// Says what is to blame when trials fail before their first report: their configurations, a slot,
// a job's nodes, or the code. The evidence is always what happens elsewhere.
//
// A slot on which several trials in a row fail is suspect. It rests while a slot that is known to
// work tries the last of those trials again. If the trial trains there, the suspect slot is broken.
// A job is judged against the other jobs, by the journal alone, since the lead may pass on. If no
// trial has reported anywhere, the code is to blame.
class NodeHealth {
 public:
  NodeHealth(const Config& config, const History& history) : config_(config), history_(history) {}

  // Each record, once the history has taken it.
  void observe(const Record& record);
  // The trial's run has made its first report. Returns the trials that are to run again, if that
  // shows a slot to be broken.
  std::vector<TrialId> worked(TrialId trial);
  // The trial is about to fail for good.
  void failed(TrialId trial, double now);
  // A trial has failed for lack of a metric that no trial has reported.
  void missed_unknown_metric() { ++failures_by_unknown_metric_; }
  // For the end of the sweep, when no further failure can make a slot suspect.
  void suspect_unproven_slots();
  // For when no slot is left that could try their trials.
  void clear_suspects();
  // For a slot that has all the ranks of a broken one. Returns the trials that are to run again.
  std::vector<TrialId> mark_broken(int slot);
  // The job has left, and its slots' numbers may go to another.
  void forget(const JobRecord& job);

  // False while trials fail on that slot and may be sound.
  [[nodiscard]] bool takes_work(int slot, double now) const;
  [[nodiscard]] bool is_broken(int slot) const { return broken_.contains(slot); }
  [[nodiscard]] const std::set<int>& broken() const { return broken_; }
  // No trial has reported in the job, and more have failed there than chance explains.
  [[nodiscard]] bool is_bad(const JobRecord& job) const;
  // sweep.give_up_after trials have failed, and no slot still runs its first trial: that one may
  // yet show that the fault was the other slots'.
  [[nodiscard]] bool blames_code() const;
  // The failed trials that get another try, since they failed in jobs where none has ever reported.
  [[nodiscard]] std::vector<TrialId> victims_of_departed_jobs() const;

  // Whether take_test() has a trial for some slot.
  [[nodiscard]] bool has_test() const;
  // A failed trial for this slot to try again.
  std::optional<TrialId> take_test(int slot, const std::function<bool(TrialId)>& fits);

  struct Warning {
    int slot = 0;
    bool broken = false;  // Otherwise it is only suspected.
  };
  std::vector<Warning> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  // The trials that have failed on one slot since a trial last reported there.
  struct Streak {
    std::vector<TrialId> trials;
    double failed_at = 0;
    std::optional<TrialId> test;
  };

  [[nodiscard]] bool too_many_failed() const;
  [[nodiscard]] std::optional<int> tested_by(TrialId trial) const;
  [[nodiscard]] bool can_test(int slot) const;
  void clear(int slot);

  const Config& config_;
  const History& history_;
  std::set<int> proven_, suspects_, broken_;
  std::map<int, Streak> streaks_;
  std::size_t suspect_after_ = 3;  // Doubles with each false alarm, so that those stay few.
  std::vector<Warning> warnings_;

  bool any_report_ = false;  // With the metric, in any launch. The rest is of this launch only.
  int failures_before_report_ = 0, failures_by_unknown_metric_ = 0;
  std::unordered_map<int, double> failed_at_;  // By slot: the latest failure before any report.
};

}  // namespace hpsweep
