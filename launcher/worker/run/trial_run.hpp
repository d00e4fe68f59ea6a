#pragma once

#include <functional>

#include "core/base/duration.hpp"
#include "core/base/files.hpp"
#include "launcher/worker/run/capture.hpp"
#include "launcher/worker/run/checkpointer.hpp"
#include "sweep/run/run_machine.hpp"
#include "sweep/run/self_resume.hpp"

namespace hpsweep {

// One rank's side of one run of a trial. Every kind of runner makes its calls here. A RunMachine
// decides what each call leads to, and this class does it, with MPI, the clock and the disk.
// Any call throws TrialOver once the run is over, for whatever reason.
class TrialRun {
 public:
  using Load = std::function<void(CheckpointReader&)>;

  TrialRun(RankContext& context, Capture& capture, StartRun start);

  [[nodiscard]] RankContext& context() const { return context_; }
  [[nodiscard]] Capture& capture() const { return capture_; }
  [[nodiscard]] const Assignment& assignment() const { return machine_.assignment(); }
  [[nodiscard]] bool is_root() const { return machine_.is_root(); }
  [[nodiscard]] std::uint64_t epoch_seed() const { return machine_.epoch_seed(); }
  [[nodiscard]] std::optional<int> max_epochs() const { return machine_.max_epochs(); }
  [[nodiscard]] double progress() const { return machine_.progress(); }
  [[nodiscard]] std::optional<double> max_progress() const { return machine_.max_progress(); }
  [[nodiscard]] bool is_complete() const { return machine_.is_complete(); }
  [[nodiscard]] bool may_resume_itself() const { return self_resume_.is_undecided(); }
  [[nodiscard]] int epochs_done() const { return machine_.epochs_done(); }
  [[nodiscard]] fs::path directory() const;

  // What has happened so far was no part of an epoch.
  void restart_clock() { machine_.restart_clock(steady_seconds()); }
  void heartbeat();  // Any thread may call it.
  void warn(std::string text) const;
  // Tells the coordinator at once, unless the run is over already.
  void fail(Outcome outcome, const std::string& cause);
  void fail_with_current_exception();
  // Ends the whole sweep, and pauses this run. It always throws.
  [[noreturn]] void halt_sweep(const std::string& cause);

  // The loop that hpsweep drives. Entering it and ending an epoch are collective. With no `state`,
  // there are no checkpoints.
  void enter_loop(StateSource* state, Load load, std::optional<int> count);
  // About how large the state is, if the runner can tell before it is saved.
  void note_state_size(Checkpointer::StateSize size) { state_size_ = size; }
  int next_epoch();  // 0 after the last.
  void break_loop();
  void abandon_loop() { machine_.abandon_loop(); }

  struct ReportOptions {
    Position position;
    std::optional<fs::path> checkpoint;  // One that the code has just saved.
    bool last = false;
    bool may_save = false;  // The code looks out for should_checkpoint().
    // It can save one after the reply, if that calls for it. A rank other than 0 need name no path.
    std::function<fs::path()> save_user_checkpoint;
  };
  void report(const Metrics& metrics, const ReportOptions& options);
  // How many further epochs the trial's code may report without waiting for each report's end. Only
  // the user or the time limit can stop the trial at one of them.
  [[nodiscard]] int epochs_without_reply() { return machine().epochs_without_reply(); }
  // Those epochs also have to stay below this progress.
  [[nodiscard]] double progress_without_reply() { return machine().progress_without_reply(); }

  // For code that does not wait at its reports. `attend` is called again and again while this rank
  // awaits a reply, and returns whether the code is training on.
  void while_awaiting_replies(std::function<bool()> attend) { attend_ = std::move(attend); }

  void note(Params notes);
  void skip(std::string reason, Outcome outcome = Outcome::skipped);  // Always throws.
  // These are for an Optuna objective.
  void asked(const std::string& name, const Value& value, const Distribution& distribution) const;
  void store_attribute(std::string scope, std::string key, const std::string& json) const;
  void curtail(const std::string& error) const;
  [[nodiscard]] bool told_to_stop() const { return machine_.told_to_stop(); }

  // These are for code that owns its loop and its checkpoints.
  [[nodiscard]] std::optional<fs::path> user_checkpoint() const;
  bool should_checkpoint();
  // The code says so of the checkpoints that it reports from now on. Otherwise their files tell.
  void note_needs_same_ranks(std::optional<bool> needs) { needs_same_ranks_ = needs; }
  // Whether that cannot wait for the end of the epoch.
  [[nodiscard]] bool must_checkpoint() { return machine().must_checkpoint(steady_seconds()); }
  // Whether a verdict has ended the run, though this rank's code may not have got that far. Ask it
  // now and then while the code computes, since rank 0 then answers its peers' questions.
  bool root_has_left();
  [[nodiscard]] bool cancelled() const { return context_.activity.cancelled == machine_.id(); }

  void note_unread(std::vector<std::string> names) { unread_ = std::move(names); }

  // The trial's code has returned.
  void returned();
  [[nodiscard]] bool failed() const { return machine_.failed() || cancelled(); }
  // Collective, however the run went. The coordinator then knows how it ended.
  void finish();
  // The slot is ready for another run.
  void release();

 private:
  RunMachine& machine();
  void poll_messages();
  Action next_action();
  void drive();
  void set_doing(const char* doing) const;
  [[nodiscard]] RunEnded explained(Outcome outcome, const std::string& cause) const;
  void perform(const action::Send& send) const;
  void perform(const action::SendToPeers& send) const;
  void perform(const action::SendToRoot& send) const;
  void perform(const action::LoadCheckpoint& load);
  void perform(const action::WriteCheckpoint& write);
  void perform(const action::AwaitWrite& wait);
  void perform(const action::SaveUserCheckpoint& save);
  void perform(const action::AdoptCheckpoint& adopt);
  void perform(const action::Synchronize& step);
  [[nodiscard]] std::string saved_by_this_rank(const fs::path& path) const;

  RankContext& context_;
  Capture& capture_;
  RunMachine machine_;
  SelfResume self_resume_{context_.config, assignment()};
  std::atomic<bool> over_ = false;  // The machine's, for heartbeat().
  StateSource* state_ = nullptr;
  Load load_;
  Checkpointer::StateSize state_size_;
  std::function<fs::path()> save_user_checkpoint_;
  std::function<bool()> attend_;
  std::optional<bool> needs_same_ranks_;
  std::optional<std::vector<std::string>> unread_;
  Checkpointer checkpointer_;
};

}  // namespace hpsweep
