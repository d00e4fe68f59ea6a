#pragma once

#include <deque>

#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// What a RunMachine has its driver do.
namespace action {

struct Return {};  // To the trial's code: the call is over.
struct Unwind {};  // The run is over, and the trial's code must not go on.
struct Wait {};    // For a message or a cancellation.
struct Send {
  ToCoordinator message;
};
struct SendToPeers {  // The trial's other ranks.
  ToWorker message;
};
struct LoadCheckpoint {  // Then call checkpoint_loaded().
  Checkpoint checkpoint;
};
// Then call checkpoint_saved(). Or, `in_background`, copy the state and call checkpoint_copied():
// the write then sends its own CheckpointSaved, or a RunEnded if it fails.
struct WriteCheckpoint {
  int epoch = 0;
  std::string file;
  bool in_background = false;
};
struct AwaitWrite {};  // Until the write in the background has sent its message, or a cancellation.
struct SaveUserCheckpoint {};  // Have the trial's code save one, and call checkpoint_saved().
struct Synchronize {  // Collective. Then call synchronized() with the OR of the ranks' words.
  Step step;
  std::uint64_t word = 0;
};

}  // namespace action

using Action = std::variant<action::Return, action::Unwind, action::Wait, action::Send,
                            action::SendToPeers, action::LoadCheckpoint, action::WriteCheckpoint,
                            action::AwaitWrite, action::SaveUserCheckpoint, action::Synchronize>;

// One rank's side of one run of a trial, with no MPI, clock, file or thread. It turns reports into
// epochs, follows the coordinator's replies, and keeps the trial's ranks together.
//
// After each call from the trial's code, perform next() until it gives Return or Unwind. A mistake
// of the trial's throws Error.
class RunMachine {
 public:
  RunMachine(const Config& config, StartRun start, int rank, double now);

  // Calls from the trial's code. It either lets epochs() drive its loop, or has a loop of its own.
  void enter_loop(bool has_state);
  void next_epoch();  // Afterwards iteration() is the epoch to train, or 0.
  // A Python trial's break comes to light only at its next call, when its ranks may be anywhere.
  enum class Break { together, alone };
  void break_loop(Break how);
  void abandon_loop() { phase_ = Phase::after_loop; }

  struct ReportOptions {
    std::optional<int> epoch;               // For code that counts them itself.
    std::optional<std::string> checkpoint;  // One that the code has just saved.
    bool last = false;
    bool may_save = false;          // The code looks out for should_checkpoint().
    bool saves_on_request = false;  // It can save after the reply: see SaveUserCheckpoint.
  };
  void report(const Metrics& metrics, ReportOptions options, double now);
  // Afterwards should_checkpoint() is up to date, for code that saves by itself.
  void poll_checkpoint(double now);
  void note(Params notes);
  void skip(std::string reason, Outcome outcome = Outcome::skipped);  // Or `pruned`.
  void returned(double now);
  // These two also work once the run is over. The first cause stands.
  void fail(Outcome outcome, std::string cause);
  // All ranks have left the trial's code. `explained` says that one of them knows why, and
  // `mismatch` how they fell out of step.
  void finish(bool explained, std::string mismatch, std::optional<std::vector<std::string>> unread);

  // Events.
  void receive(const ToWorker& message);
  void cancel() { cancelled_ = true; }
  void wind_down() { winding_down_ = true; }
  void checkpoint_loaded() { awaits_restore_ = false; }
  void checkpoint_saved(Checkpoint checkpoint, double seconds, double now);
  void checkpoint_copied();
  void synchronized(std::uint64_t word);
  // What has happened so far was no part of an epoch.
  void restart_clock(double now) { epoch_began_ = saved_at_ = now; }

  Action next(double now);

  [[nodiscard]] RunId id() const { return start_.run_id; }
  [[nodiscard]] const Assignment& assignment() const { return start_.assignment; }
  [[nodiscard]] bool is_root() const { return rank_ == 0; }
  [[nodiscard]] int epochs_done() const { return epoch_; }
  [[nodiscard]] int iteration() const { return iteration_; }
  [[nodiscard]] bool has_own_loop() const { return phase_ == Phase::own_loop; }
  [[nodiscard]] std::uint64_t epoch_seed() const;
  [[nodiscard]] std::optional<int> max_epochs() const;
  [[nodiscard]] bool should_checkpoint() const { return should_checkpoint_; }
  // Whether that cannot wait for the end of the epoch.
  [[nodiscard]] bool must_checkpoint(double now) const;
  // Whether the epoch that has just begun is likely to be written in the background.
  [[nodiscard]] bool expects_copy(double now) const;
  // Whether a verdict has ended the run, though this rank's code may not have got that far.
  [[nodiscard]] bool root_has_left() const;
  [[nodiscard]] bool told_to_stop() const { return verdict_ == Verdict::stop; }
  [[nodiscard]] bool over() const { return outcome_ || cancelled_; }
  [[nodiscard]] bool failed() const { return announced_ || cancelled_; }
  [[nodiscard]] bool knows_why_it_ended() const { return failed() || (is_root() && outcome_); }
  // For rank 0 to send once it is ready for another run.
  [[nodiscard]] SlotReleased release() const { return {id(), waited_seconds_}; }

 private:
  enum class Phase { own_loop, in_loop, after_loop };

  // What is left of a call. Each step is taken when the actions before it are done.
  enum class Task {
    await_reply,
    await_root,
    save_on_request,
    obey_verdict,
    report_missing_epoch,
    conclude,
    synchronize,
    await_write,
    write_checkpoint,
    begin_epoch,
    leave_loop,
    release_peers
  };

  bool begin_call();
  bool perform(Task task, double now);
  void end(Outcome outcome);
  void ask(ToCoordinator question, double now);
  bool take_reply(double now);
  [[nodiscard]] bool told_to_end() const {
    return verdict_ == Verdict::stop || verdict_ == Verdict::complete;
  }

  void close_iteration(Step::Kind kind, Break how);
  void begin_epoch(double now);
  [[nodiscard]] bool checkpoint_is_due() const { return plan_.now && saved_epoch_ != epoch_; }
  [[nodiscard]] bool may_write_in_background() const;
  void await_write();

  void add_to_nearest_epoch(const Metrics& metrics);
  void report_epoch(const Metrics& metrics, const ReportOptions& options, double now);
  [[nodiscard]] bool can_skip_reply(const EpochReport& report, double now) const;
  bool follow_root();
  void obey_verdict(double now);
  void update_checkpoint_request(double now);

  const Config& config_;
  StartRun start_;
  int rank_;

  std::deque<Task> tasks_;
  std::deque<Action> actions_;

  Phase phase_ = Phase::own_loop;
  bool has_state_ = false;  // epochs() was given something to save.
  bool awaits_restore_;     // It has a checkpoint that it has not yet shown that it can use.
  int epoch_ = 0;           // The latest that is done.
  int iteration_ = 0;       // The epoch that the loop's body was given; 0 outside it.
  Step closing_step_;       // That ends the iteration.
  Metrics latest_row_, unsent_;
  bool reported_epoch_ = false;  // In the current call.

  std::optional<ReportReply> reply_;  // The latest.
  Verdict verdict_;
  CheckpointPlan plan_;
  bool should_checkpoint_ = false, saved_in_call_ = false;
  int saved_epoch_ = -1;
  double latest_epoch_seconds_ = 0;
  bool is_writing_ = false;  // A write in the background has begun, and has not been waited for.
  double epoch_began_, saved_at_, asked_at_ = 0, answered_at_ = 0, waited_seconds_ = 0;

  std::optional<Outcome> outcome_;
  std::string skip_reason_;
  bool announced_ = false;  // The coordinator has been told of the outcome.
  bool cancelled_ = false, winding_down_ = false;
};

}  // namespace hpsweep
