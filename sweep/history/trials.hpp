#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "sweep/history/jobs.hpp"
#include "sweep/history/trial_record.hpp"

namespace hpsweep {

// A sweep's trials, with their states, runs and verdicts. A copy shares each trial until the trial
// changes.
class Trials {
 public:
  void on(const Created& record);
  void on(const Repeated& record);
  void on(const Started& record, const Jobs& jobs);
  void on(const Adopted& record, const Jobs& jobs);
  // Before the report's row is added.
  void on(const Reported& record);
  void on(const Concluded& record);
  void on(const Promoted& record) { edit(record.trial).verdict = Verdict::proceed; }
  void on(const Ended& record);
  void on(const Reopened& record);
  void on(const Killed& record);
  void on(const LackedSpace& record) { edit(record.trial).has_lacked_space = true; }
  void on(const Waited& record);
  void on(const Enlarged& record);
  void on(const Noted& record);
  void on(const Skipped& record);
  void on(const GpuUsed& record);
  void on(const Changed& record);

  // Pauses the trials of a launch that was killed.
  void pause_running();
  // Pauses the trials that still ran in a job that has left.
  void cut_off(const JobRecord& job);
  // With no other job there, checkpoints that the journal lacks are deleted, so no run can go on.
  void give_up_cut_off_runs();
  // Throws Error if there is no such trial. Only this class changes a trial's state.
  TrialRecord& edit(TrialId trial);

  [[nodiscard]] TrialId size() const { return static_cast<TrialId>(trials_.size()); }
  [[nodiscard]] const TrialRecord& operator[](TrialId trial) const { return *trials_[trial]; }
  [[nodiscard]] std::int64_t count(TrialState state) const {
    return counts_[static_cast<int>(state)];
  }
  [[nodiscard]] std::int64_t count_ended() const {
    return size() - count(TrialState::running) - count(TrialState::paused);
  }
  [[nodiscard]] const std::set<TrialId>& running() const { return running_; }
  [[nodiscard]] std::int64_t epochs_done() const { return epochs_done_; }
  // For replies. A second counts as much as the run's load.
  [[nodiscard]] double waited_seconds() const { return waited_seconds_; }
  [[nodiscard]] bool any_enlarged() const { return any_enlarged_; }

  [[nodiscard]] TrialId configurations() const {
    return static_cast<TrialId>(latest_repeats_.size());
  }
  // Those whose first trial was skipped.
  [[nodiscard]] TrialId skipped_configurations() const { return skipped_configurations_; }
  [[nodiscard]] std::vector<TrialId> trials_of(TrialId configuration) const;

  // In order of first appearance.
  [[nodiscard]] const std::vector<std::string>& note_names() const { return note_names_; }
  // Of all trials.
  [[nodiscard]] const GpuUse& gpu() const { return gpu_; }

 private:
  TrialRecord& create(TrialId trial, TrialId configuration, const Params& params);
  void set_state(TrialRecord& trial, TrialState state);

  std::vector<std::shared_ptr<TrialRecord>> trials_;
  std::vector<TrialId> latest_repeats_;  // By configuration.
  std::set<TrialId> running_;
  std::vector<TrialId> cut_off_;  // Since the launch. Some have run again.
  std::array<std::int64_t, 5> counts_{};
  std::int64_t epochs_done_ = 0;
  TrialId skipped_configurations_ = 0;
  std::vector<std::string> note_names_;
  GpuUse gpu_;
  double waited_seconds_ = 0;
  bool any_enlarged_ = false;
};

}  // namespace hpsweep
