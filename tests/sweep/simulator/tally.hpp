#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace hpsweep::simulator {

// What a simulation has really been through. A check means nothing unless its occasion came up, so
// the tests count the occasions.
enum class Incident {
  // In any sweep.
  peer_restored,
  copy_restored,
  peer_saved,
  parts_committed,
  answer_for_peer,
  silent_peer,
  late_row_corrected,
  checkpoint_held,
  resized,
  waited_for_size,
  returned_without_checkpoint,
  checkpoint_lost,
  late_break,
  break_before_report,
  exception_caught,
  call_after_the_end,
  run_restarted,
  trial_skipped,
  trials_added,
  point_added,
  wide_front,
  constraint_broken,
  stopped_trial_demoted,
  budget_spent,
  patience_lost,
  default_searcher_learned,
  stopped_by_forecast,
  rank_frozen,
  rank_damaged,
  worker_died,
  rank_returned,
  share_enlarged,
  slow_write,
  journal_end_lost,
  work_set_aside,
  // Only with one job.
  config_changed,
  change_refused,
  finished_trial_went_on,
  leader_waited_for_disk,
  disk_filled,
  // Only with several jobs.
  lead_taken_over,
  run_adopted,
  job_given_up,
  // Too rare to expect of a few hundred seeds, unless the scenario is made for them.
  out_of_time_beside_dead_job,
  trial_left_to_dead_job,
  copy_given_up,
  non_saver_ran_again,
  power_lost_after_late_checkpoint,
  saved_after_the_end
};

// In the same order.
inline constexpr auto incident_names = std::to_array<std::string_view>({
    "a rank other than 0 resumes from a checkpoint",
    "a trial resumes from a PBT donor's checkpoint",
    "a rank other than 0 saves its own state",
    "a checkpoint of several parts is committed",
    "a rank asks should_checkpoint before rank 0 does",
    "a rank other than 0 never reports",
    "a rank reports so late that a row is corrected",
    "a checkpoint is held until the code has trained on",
    "a trial resumes on another number of ranks",
    "a job ends because the trials that are left need another number of ranks",
    "a trial returns that the scheduler could not pause",
    "a checkpoint is damaged",
    "a break comes to light late, as in Python",
    "a trial breaks before it has reported the epoch",
    "an exception leaves the loop, and the trial goes on",
    "a trial catches the end of its run, and goes on calling",
    "a rank has its run started again",
    "a trial skips itself",
    "trials are added",
    "a point is added",
    "the Pareto front has several trials",
    "a trial breaks a constraint",
    "a stopped trial has a better score than one that beat it",
    "a sweep ends because its budget is spent",
    "a sweep ends because it has stopped improving",
    "the default searcher suggests a point from its model",
    "the scheduler auto stops a trial",
    "a rank freezes",
    "a run leaves its rank unable to train",
    "a rank's worker dies",
    "a rank leaves a closed slot, to serve those that overlap it",
    "a trial runs again with a larger share of a GPU",
    "a checkpoint takes seconds to write",
    "the end of the journal is lost",
    "checkpoints that are ahead of the journal are set aside",
    "a changed config is accepted",
    "a changed config is refused",
    "a completed trial goes on for more epochs",
    "the leader waits for the disk",
    "the journal meets a full disk",
    "another job takes the lead",
    "a new leader adopts a run",
    "a silent job is given up",
    "the last leader runs out of time beside a dead job",
    "a job leaves a trial to one that has died",
    "a trial is cut off between a PBT copy and the checkpoint of its best epoch",
    "a trial that makes no checkpoint runs again, and trains to its end",
    "the leader loses power after a checkpoint has come too late for its run",
    "a frozen job ends a checkpoint after the sweep's end",
});
static_assert(incident_names.size() == static_cast<std::size_t>(Incident::saved_after_the_end) + 1);

class Tally {
 public:
  void count(Incident incident) { ++counts_[static_cast<std::size_t>(incident)]; }
  void add(const Tally& other) {
    for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  }
  [[nodiscard]] std::int64_t operator[](Incident incident) const {
    return counts_[static_cast<std::size_t>(incident)];
  }

 private:
  std::array<std::int64_t, incident_names.size()> counts_{};
};

}  // namespace hpsweep::simulator
