#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sweep/run/peer.hpp"
#include "sweep/run/root.hpp"

namespace hpsweep {

// One rank's side of one run of a trial, with no MPI, clock, file or thread. It turns each call of
// the trial's code into steps, and knows how the run has ended. Epochs makes rows of the reports,
// Saves decides on checkpoints, and the rank's Role keeps it together with the trial's other ranks.
//
// After each call from the trial's code, perform next() until it gives Return or Unwind. A mistake
// of the trial's throws Error, and a config that fits no trial throws Misfit.
class RunMachine {
 public:
  // `config` and `silent` have to outlive it.
  RunMachine(const Config& config, StartRun start, int rank, SilentPeers& silent, double now);
  RunMachine(const RunMachine&) = delete;
  RunMachine& operator=(const RunMachine&) = delete;

  // Calls from the trial's code. It either lets epochs() drive its loop, or has a loop of its own.
  // The first three are collective.
  void enter_loop(bool has_state, std::optional<int> count = {});
  void next_epoch();  // Afterwards iteration() is the epoch to train, or 0.
  void break_loop();
  // An exception may have left the loop, so nothing is saved unless break_loop() follows.
  void abandon_loop() { epochs_.leave_loop(); }

  struct ReportOptions {
    Position position;
    bool last = false;  // The metrics are the function's result.
    Saves::Offer saves;
  };
  void report(const Metrics& metrics, const ReportOptions& options, double now);
  // Afterwards should_checkpoint() has the answer, which is the same on every rank.
  void ask_should_checkpoint(double now);
  void note(Params notes);
  void skip(std::string reason, Outcome outcome = Outcome::skipped);  // Or `pruned`.
  void returned();
  // Follows returned(), once all ranks are known to have got there.
  void all_returned();
  // These two also work once the run is over. The first cause stands.
  void fail(Outcome outcome, std::string cause);
  // All ranks have left the trial's code. `explained` says that one of them knows why, and
  // `mismatch` how they fell out of step.
  void finish(bool explained, std::string mismatch, std::optional<std::vector<std::string>> unread);

  // Events.
  void receive(const ToWorker& message);
  void cancel() { agenda_.cancel(); }
  void wind_down();
  void await_replies();
  void checkpoint_saved(Checkpoint checkpoint, double seconds, double now);
  void checkpoint_copied() { saves_.write_goes_on_in_background(); }
  void code_has_saved(std::string path) { role().code_has_saved(std::move(path)); }
  void checkpoint_adopted(Checkpoint checkpoint);
  // That much of the present wait for a reply has cost no training.
  void trained_on_for(double seconds);
  // What has happened so far was no part of an epoch.
  void restart_clock(double now);

  Action next(double now) { return agenda_.next(now); }
  // A message for the peers that does not wait for a call. Ask for it after each receive(), and for
  // a command now and then.
  std::optional<action::SendToPeers> news_for_peers(double now);

  [[nodiscard]] RunId id() const { return start_.run_id; }
  [[nodiscard]] const Assignment& assignment() const { return start_.assignment; }
  [[nodiscard]] bool is_root() const { return root_.has_value(); }
  [[nodiscard]] int epochs_done() const { return epochs_.done(); }
  [[nodiscard]] int iteration() const { return epochs_.iteration(); }
  [[nodiscard]] bool has_own_loop() const { return epochs_.is_own_loop(); }
  [[nodiscard]] std::uint64_t epoch_seed() const;
  [[nodiscard]] std::optional<int> max_epochs() const { return epochs_.limit(); }
  [[nodiscard]] double progress() const { return role().progress(); }
  [[nodiscard]] std::optional<double> max_progress() const {
    return config_.objective.progress.limit(assignment().params);
  }
  // How many further epochs the trial's code may report without waiting for each call's end. Only
  // the user or the time limit can stop the trial at one of them.
  [[nodiscard]] int epochs_without_reply() const;
  // Those epochs also have to stay below this progress.
  [[nodiscard]] double progress_without_reply() const;
  [[nodiscard]] bool should_checkpoint() const;
  // Whether that cannot wait for the end of the epoch.
  [[nodiscard]] bool must_checkpoint(double now) const { return saves_.is_urgent(now); }
  // Whether the epoch that has just begun is likely to be written in the background.
  [[nodiscard]] bool expects_copy(double now) const;
  // Whether a verdict has ended the run, though this rank's code may not have got that far.
  [[nodiscard]] bool root_has_left() const { return peer_ && peer_->root_has_left(); }
  [[nodiscard]] bool told_to_stop() const { return role().verdict() == Verdict::stop; }
  [[nodiscard]] bool is_complete() const { return role().verdict() == Verdict::complete; }
  [[nodiscard]] bool over() const { return agenda_.outcome() || failed(); }
  [[nodiscard]] bool failed() const { return has_announced_ || agenda_.is_cancelled(); }
  [[nodiscard]] bool knows_why_it_ended() const { return failed() || (is_root() && over()); }
  // For rank 0 to send once it is ready for another run.
  SlotReleased release();

 private:
  [[nodiscard]] Role& role() { return root_ ? static_cast<Role&>(*root_) : peer_.value(); }
  [[nodiscard]] const Role& role() const {
    return root_ ? static_cast<const Role&>(*root_) : peer_.value();
  }
  [[nodiscard]] bool is_command() const { return config_.trial.entry.kind == Entry::Kind::command; }
  bool begin_call();
  void close_iteration(Step::Kind kind);
  void begin_epoch(double now);

  const Config& config_;
  StartRun start_;
  int rank_;
  Agenda agenda_;
  Epochs epochs_;
  Saves saves_;
  CheckpointAnswers answers_;
  std::optional<Root> root_;  // One of these two.
  std::optional<Peer> peer_;

  std::string skip_reason_;
  bool has_announced_ = false;  // It has told the coordinator of a failure.
};

}  // namespace hpsweep
