#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"
#include "sweep/run/actions.hpp"
#include "sweep/run/epochs.hpp"
#include "sweep/run/replies.hpp"
#include "sweep/run/saves.hpp"

namespace hpsweep {

// One rank's side of one run of a trial, with no MPI, clock, file or thread. It turns each call of
// the trial's code into steps, which keep the trial's ranks together and obey the coordinator's
// verdict, and it knows how the run has ended. Epochs, Saves and Replies decide the rest.
//
// After each call from the trial's code, perform next() until it gives Return or Unwind. A mistake
// of the trial's throws Error.
class RunMachine {
 public:
  RunMachine(const Config& config, StartRun start, int rank, double now);
  RunMachine(const RunMachine&) = delete;
  RunMachine& operator=(const RunMachine&) = delete;

  // Calls from the trial's code. It either lets epochs() drive its loop, or has a loop of its own.
  void enter_loop(bool has_state);
  void next_epoch();  // Afterwards iteration() is the epoch to train, or 0.
  // A Python trial's break comes to light only at its next call, when its ranks may be anywhere.
  enum class Break { together, alone };
  void break_loop(Break how);
  void abandon_loop() { epochs_.leave_loop(); }

  struct ReportOptions {
    std::optional<int> epoch;  // For code that counts them itself.
    bool last = false;
    Saves::Offer saves;
  };
  void report(const Metrics& metrics, const ReportOptions& options, double now);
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
  void wind_down();
  void checkpoint_saved(Checkpoint checkpoint, double seconds, double now);
  void checkpoint_copied() { saves_.write_goes_on_in_background(); }
  void synchronized(std::uint64_t word);
  // What has happened so far was no part of an epoch.
  void restart_clock(double now);

  Action next(double now);

  [[nodiscard]] RunId id() const { return start_.run_id; }
  [[nodiscard]] const Assignment& assignment() const { return start_.assignment; }
  [[nodiscard]] bool is_root() const { return rank_ == 0; }
  [[nodiscard]] int epochs_done() const { return epochs_.done(); }
  [[nodiscard]] int iteration() const { return epochs_.iteration(); }
  [[nodiscard]] bool has_own_loop() const { return epochs_.phase() == Epochs::Phase::own_loop; }
  [[nodiscard]] std::uint64_t epoch_seed() const;
  [[nodiscard]] std::optional<int> max_epochs() const { return epochs_.limit(); }
  // How many further epochs the trial's code may report without waiting for each call's end. Only
  // the user or the time limit can stop the trial at one of them.
  [[nodiscard]] int epochs_without_reply() const;
  [[nodiscard]] bool should_checkpoint() const { return saves_.is_requested(); }
  // Whether that cannot wait for the end of the epoch.
  [[nodiscard]] bool must_checkpoint(double now) const { return saves_.is_urgent(now); }
  // Whether the epoch that has just begun is likely to be written in the background.
  [[nodiscard]] bool expects_copy(double now) const;
  // Whether a verdict has ended the run, though this rank's code may not have got that far.
  [[nodiscard]] bool root_has_left() const;
  [[nodiscard]] bool told_to_stop() const { return verdict_ == Verdict::stop; }
  [[nodiscard]] bool over() const { return outcome_ || cancelled_; }
  [[nodiscard]] bool failed() const { return announced_ || cancelled_; }
  [[nodiscard]] bool knows_why_it_ended() const { return failed() || (is_root() && outcome_); }
  // For rank 0 to send once it is ready for another run.
  [[nodiscard]] SlotReleased release() const { return {id(), replies_.waited_seconds()}; }

 private:
  // What is left of a call. Each task is taken when the actions before it are done.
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
  void drop_call();
  bool perform(Task task, double now);
  void send(ToCoordinator message) { actions_.emplace_back(action::Send{std::move(message)}); }
  void send_to_peers(ToWorker message);
  void queue(auto optional_action);
  void ask(ToCoordinator question, double now);
  bool take_reply(double now);
  void end(Outcome outcome);

  void close_iteration(Step::Kind kind, Break how);
  void begin_epoch(double now);
  void report_epoch(const Metrics& metrics, const ReportOptions& options, double now);
  void cut_off();
  void obey_verdict(double now);
  bool follow_root();

  const Config& config_;
  StartRun start_;
  int rank_;
  Epochs epochs_;
  Saves saves_;
  Replies replies_;
  Verdict verdict_;

  // Of the current call.
  std::deque<Task> tasks_;
  std::deque<Action> actions_;
  Step closing_step_;  // That ends the iteration.
  bool reported_epoch_ = false;

  std::optional<Outcome> outcome_;
  std::string skip_reason_;
  bool announced_ = false;  // The coordinator has been told of the outcome.
  bool cancelled_ = false;
};

}  // namespace hpsweep
