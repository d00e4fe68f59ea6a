#pragma once

#include <optional>
#include <string>

#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"
#include "sweep/run/actions.hpp"

namespace hpsweep {

// A run's checkpoints: the one that it resumes from, and those that it saves. On a rank, nothing
// else decides whether to save. A save has three steps. The coordinator's plan *requests* it,
// every rank *writes* its part, and rank 0's message to the coordinator *commits* it.
class Saves {
 public:
  // What code with a loop of its own says about checkpoints in a report.
  struct Offer {
    std::optional<std::string> checkpoint;  // The path of one that it has just saved.
    bool may_save = false;                  // It looks out for is_requested().
    bool saves_on_request = false;          // It can save after the reply.
  };

  // Both references have to outlive it.
  Saves(const Config& config, const StartRun& start, double now);

  // Resuming. These two throw Error if the code does not fit the checkpoint.
  std::optional<action::LoadCheckpoint> enter_loop(bool has_state);
  void check_end_without_loop() const;
  // Whether the run has a checkpoint of epochs(), and the code has not got to that call yet.
  [[nodiscard]] bool awaits_loop() const;

  // Requests.
  void take_plan(const ReportReply& reply);
  [[nodiscard]] bool interval_has_passed(double now) const {
    return now - saved_at_ >= config_.checkpoint_interval;
  }
  void wind_down() { winding_down_ = true; }
  [[nodiscard]] const CheckpointPlan& plan() const { return plan_; }
  [[nodiscard]] bool is_winding_down() const { return winding_down_; }
  // Whether code that saves by itself should do so.
  [[nodiscard]] bool is_requested(double now) const { return plan_.next_epoch || is_urgent(now); }
  // Whether that cannot wait for the end of the epoch.
  [[nodiscard]] bool is_urgent(double now) const;
  // Whether code that can save after the reply has to.
  [[nodiscard]] bool asks_code_to_save() const { return plan_.now && !has_just_saved_; }
  // Whether the run is to pause, since the checkpoint that a pause was waiting for has come.
  [[nodiscard]] bool completes_pause() const {
    return has_just_saved_ && (winding_down_ || pauses_once_saved_);
  }

  // Writes, of the objects that epochs() was given. There is one at a time, so that there is one
  // copy of the state at most, and checkpoints are journalled in order.
  [[nodiscard]] bool has_state() const { return writer_ == Writer::hpsweep; }
  [[nodiscard]] bool write_is_due(int epoch) const { return plan_.now && saved_epoch_ != epoch; }
  // At the end of the loop's body.
  std::optional<action::WriteCheckpoint> begin_write(int epoch, Verdict verdict);
  void write_goes_on_in_background() { is_writing_ = true; }
  std::optional<action::AwaitWrite> await_write();
  // Whether an epoch that begins now, and takes so long, is likely to be written in the background.
  [[nodiscard]] bool expects_copy(double now, double epoch_seconds) const;

  // Commits. A write in the background sends its own message.
  CheckpointSaved commit(Checkpoint checkpoint, double seconds, double now);
  // For a checkpoint that the code has saved between two epochs' reports.
  CheckpointSaved commit_between_reports(Checkpoint checkpoint, double now);
  // Says in an epoch's report what the trial can save. If the report has a checkpoint, it commits
  // it.
  void complete(Report& report, const Offer& offer, double now);
  // Throws Error if the offer does not go with the trial's loop.
  void check(const Offer& offer) const;

  // At each call from the trial's code.
  void begin_call() { has_just_saved_ = false; }
  // What has happened so far is being saved, or was no training that a checkpoint could keep.
  void restart_clock(double now) { saved_at_ = now; }

 private:
  enum class Writer { code, hpsweep, nobody };

  void note_save(double now);

  const Config& config_;
  const StartRun& start_;
  Writer writer_ = Writer::code;

  CheckpointPlan plan_;
  bool pauses_once_saved_ = false, winding_down_ = false;

  int saved_epoch_;  // Of hpsweep's latest write, or else of the checkpoint that was resumed.
  double saved_at_;
  bool has_just_saved_ = false;  // In the current call.
  bool is_writing_ = false;      // In the background, and nothing has waited for that yet.
};

}  // namespace hpsweep
