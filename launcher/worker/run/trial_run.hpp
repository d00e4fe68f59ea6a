#pragma once

#include <functional>

#include "core/base/duration.hpp"
#include "core/base/files.hpp"
#include "hpsweep/state.hpp"
#include "launcher/worker/run/rank_context.hpp"

namespace hpsweep {

// One rank's side of one run of a trial: it turns reports into epochs, asks for verdicts, writes
// and reads checkpoints, and keeps the slot's ranks together. Every kind of trial goes through it.
// Any call throws TrialOver once the run is over, for whatever reason.
class TrialRun {
 public:
  using Save = std::function<void(StateWriter&)>;
  using Load = std::function<void(StateReader&)>;

  TrialRun(RankContext& context, StartRun order);

  [[nodiscard]] RankContext& context() const { return context_; }
  [[nodiscard]] const Assignment& assignment() const { return order_.assignment; }
  [[nodiscard]] bool leads() const { return context_.comm.rank() == 0; }
  [[nodiscard]] std::uint64_t epoch_seed() const;
  [[nodiscard]] std::optional<int> max_epochs() const;
  [[nodiscard]] fs::path directory() const;

  [[nodiscard]] int epochs_done() const { return epoch_; }
  // What has happened so far was no part of an epoch.
  void restart_clock() { epoch_began_ = saved_at_ = steady_seconds(); }
  void heartbeat();
  // Tells the coordinator at once, unless the run is over already.
  void fail(Outcome outcome, const std::string& cause);
  void fail_with_current_exception();

  // The loop that hpsweep drives. With no `save`, there are no checkpoints.
  void enter_loop(Save save, const Load& load);
  int next_epoch();  // 0 after the last.
  // A Python trial's break comes to light only at its next call, when its ranks may be anywhere.
  enum class Break { together, alone };
  void break_loop(Break how = Break::together);
  void abandon_loop() { phase_ = Phase::after_loop; }

  struct ReportOptions {
    std::optional<int> epoch;            // For code that counts them itself.
    std::optional<fs::path> checkpoint;  // One that the code has just saved.
    bool last = false;
    bool may_save = false;  // The code may save a checkpoint when asked to.
    std::function<fs::path()>
        save_user_checkpoint;  // It can save one after the verdict, if that calls for it.
  };
  void report(const Metrics& metrics, const ReportOptions& options);

  // These are for code that owns its loop and its checkpoints.
  [[nodiscard]] std::optional<fs::path> user_checkpoint();
  // Takes in what the leader has said, and returns whether the code should save a checkpoint.
  bool should_checkpoint();
  // Whether that cannot wait for the end of the epoch.
  [[nodiscard]] bool needs_checkpoint_within_epoch() const;
  // Whether a verdict has ended the run, though this rank's code may not have got that far.
  bool leader_has_left();
  [[nodiscard]] bool cancelled() const { return context_.activity.cancelled == order_.run_id; }

  void note_unread(std::vector<std::string> names) { unread_ = std::move(names); }

  // The trial's code has returned.
  void returned();
  [[nodiscard]] bool failed() const { return told_coordinator_ || cancelled(); }
  // Collective, however the run went. Gives the leader its message for the coordinator.
  SlotReleased part();

 private:
  enum class Phase { own_loop, in_loop, after_loop };

  [[noreturn]] void end(Outcome outcome);
  void set_doing(const char* doing) const;
  void tell_peers(const ToWorker& message) const;
  void poll_messages();
  void await_ruling(int epoch);
  void ask(const ToCoordinator& question, int epoch);

  void add_to_nearest_epoch(const Metrics& metrics);
  void report_epoch(const Metrics& metrics, const ReportOptions& options);
  void follow_leader(bool is_epoch, const ReportOptions& options);
  void obey_in_own_loop(bool is_epoch, const ReportOptions& options);
  [[nodiscard]] Checkpoint adopt(const fs::path& path, int epoch);

  void share_standing(Step::Kind kind, int iteration);
  void close_iteration(Step::Kind kind, Break how = Break::together);
  void write_checkpoint();

  RankContext& context_;
  StartRun order_;
  Phase phase_ = Phase::own_loop;
  Save save_;

  int epoch_ = 0;      // The latest that is done.
  int iteration_ = 0;  // The epoch that the loop's body was given; 0 outside it.
  double epoch_began_ = 0, saved_at_ = 0;
  double waited_seconds_ = 0;
  int saved_epoch_ = -1;
  Metrics latest_row_, unsent_;
  bool has_row_ = false;

  std::optional<ReportReply> ruling_;  // The latest.
  Verdict verdict_ = Verdict::proceed;
  bool checkpoint_due_ = false, save_next_ = false, save_wish_ = false, pause_put_off_ = false;

  std::optional<Outcome> outcome_;
  bool told_coordinator_ = false;
  std::optional<std::vector<std::string>> unread_;
};

}  // namespace hpsweep
