#pragma once

#include <cmath>
#include <optional>

#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// One stretch of one trial on one slot, as the coordinator sees it: what the run has been told, and
// which of its time limits has passed. Times are by the awake clock.
class Run {
 public:
  struct Start {
    RunId id = 0;
    TrialId trial = 0;
    std::optional<Checkpoint> resumed_from;
    double began = 0, gpu_share = 1, times_out_at = INFINITY;
  };

  Run() = default;
  Run(Start start, double now) : start_(std::move(start)), answered_at_(now) {}

  [[nodiscard]] RunId id() const { return start_.id; }
  [[nodiscard]] TrialId trial() const { return start_.trial; }
  [[nodiscard]] double gpu_share() const { return start_.gpu_share; }
  [[nodiscard]] double began() const { return start_.began; }
  [[nodiscard]] const std::optional<Checkpoint>& resumed_from() const {
    return start_.resumed_from;
  }

  // An earlier leader started the run. It has journalled `repeated_saves` checkpoints, of which the
  // job will tell again.
  void adopt(int repeated_saves, double epoch_seconds);
  // Counts a checkpoint that the job tells of. Returns false if the journal has it already.
  bool take_save();

  void reported(double seconds, bool can_checkpoint);
  // Whether its latest report could bring no checkpoint.
  [[nodiscard]] bool cannot_save() const { return reports_without_saving_ > 0; }
  // One such report may be of the model before its loop. And code that looks out for
  // should_checkpoint may miss one request. Two of either show that the run makes no checkpoints.
  [[nodiscard]] bool makes_no_checkpoints() const {
    return reports_without_saving_ > 1 || ignored_pauses_ > 1;
  }
  // The scheduler has paused the trial, which could have saved and has not.
  void ignored_pause() { ++ignored_pauses_; }
  // A cautious guess at the length of the next epoch.
  [[nodiscard]] double epoch_seconds() const { return epoch_seconds_; }
  // Returns the waits for replies so far, each time that they amount to something.
  std::optional<double> add_wait(double seconds);
  void answered(const ReportReply& reply, double now);
  // How long the messages of the run's job may go unread, for this run's sake.
  [[nodiscard]] double read_interval(bool has_ended, double now) const;

  // Whether the scheduler has paused the trial, and there is time for another.
  void set_yields(bool yields) { yields_ = yields; }
  // Nothing from an adoption until the next report, since only the earlier leader knew.
  [[nodiscard]] std::optional<bool> yields() const;
  // Whether a pause that is due can wait for one more report, which may bring a checkpoint.
  bool delay_pause(bool can_checkpoint, bool may_be_last_report, double now);
  // The trial gets a moment to reach its next report, where it can keep its weights.
  void stop_soon(double now);

  enum class Overdue {
    nothing,
    silent,  // It has just become worth a warning.
    stalled,
    timed_out,
    stop,
    pause
  };
  // Of the ranks' silence, only the time counts in which they were not waiting for an answer.
  [[nodiscard]] double silent_seconds(double of_ranks, double now) const;
  Overdue check(double silent_seconds, double stall_seconds, double now);

  // The run has ended, and its slot is stuck unless the ranks have left it by `time`.
  void expect_release_by(double time) { release_by_ = time; }
  [[nodiscard]] bool is_stuck(double now) const { return now >= release_by_; }
  // A run that has broken a rank closes its slot when it ends.
  void set_broke_slot(bool broke) { broke_slot_ = broke; }
  [[nodiscard]] bool broke_slot() const { return broke_slot_; }

 private:
  Start start_;
  double answered_at_ = 0;
  double stop_by_ = INFINITY, pause_by_ = INFINITY, release_by_ = INFINITY;
  double epoch_seconds_ = 0, shortest_epoch_seconds_ = 0;  // Of its recent epochs.
  double waited_seconds_ = 0;
  int repeated_saves_ = 0, reports_without_saving_ = 0, ignored_pauses_ = 0;
  bool is_ending_ = false;  // By the latest answer.
  bool is_adopted_ = false, yields_ = false;
  bool pause_delayed_ = false, warned_of_silence_ = false, broke_slot_ = false;
};

}  // namespace hpsweep
