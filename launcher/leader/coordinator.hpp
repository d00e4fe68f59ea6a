#pragma once

#include "launcher/leader/advice.hpp"
#include "launcher/leader/deadline.hpp"
#include "launcher/leader/transport.hpp"
#include "launcher/store/directory.hpp"
#include "launcher/views/console.hpp"

namespace hpsweep {

// Why a launch ends.
struct Closing {
  enum class Kind { done, interrupted, failed };

  Kind kind = Kind::done;
  std::string reason, detail;              // As the journal's Closed has them.
  std::string message;                     // For the user, unless it is done.
  bool ranks_lost = false;                 // MPI cannot be left in good order.
  ExitStatus status = ExitStatus::failed;  // If it has failed.
};

// On the console and in the trial's log.
void tell_of_failure(const TrialRecord& trial, const std::string& cause, Console& console,
                     Logs& logs);

// Runs the sweep from rank 0's main thread: event, study, journal, command. It never waits for a
// rank, and it keeps the slots' time limits.
class Coordinator {
 public:
  struct Parts {
    Transport& transport;
    const slurm::Plan& plan;
    Study& study;
    SweepDirectory& directory;
    Console& console;
    Logs& logs;
    Watchdog& watchdog;
    std::function<void(bool news)> refresh_files;
  };

  Coordinator(Parts parts, Deadline deadline);

  // Until the sweep is over or the launch must end. The trials that still run are cancelled, and
  // left for the caller to pause.
  Closing run();
  [[nodiscard]] const Usage& usage() const { return usage_; }

 private:
  struct Slot {
    RunId run_id = 0;  // Of its run, until the run has ended and the ranks have left it.
    TrialId trial = 0;
    bool ended = false, freed = false;
    bool retired = false;  // Its ranks do not let go of a run. It serves again if they do.
    bool closed = false;   // For the rest of the launch.
    bool warned = false;
    bool yields = false;  // The scheduler has paused its trial, and there is time for another.
    double began = 0, times_out_at = 0, stop_by = 0, retires_at = 0;
    double epoch_seconds = 0;

    [[nodiscard]] bool trains() const { return run_id != 0 && !ended; }
  };

  void on(int slot, const Report& message);
  void on(int slot, const Amend& message);
  void on(int slot, const Conclude& message);
  void on(int slot, const Stored& message);
  void on(int slot, const Ending& message);
  void on(int slot, const SlotReleased& message);
  void on(int slot, const Damaged& message);
  void take(int rank, const ToCoordinator& message);
  // A message for a run that has ended.
  void discard(const auto& /*message*/) {}
  void discard(const Stored& message) { parts_.directory.discard_checkpoint(message.checkpoint); }
  void take_signal(const Signalled& message);

  [[noreturn]] void refuse_scheduler(TrialId trial) const;
  void offer_work(int slot);
  void rule(int slot, int epoch, Decision decision, bool save_next);
  void fail_trial(TrialId trial, const std::string& cause);
  void mark_ended(int slot, std::optional<double> timeout = {});
  void release_if_clear(int slot);

  void tick();
  void mind_slot(int slot);
  void take_stop_requests();
  void publish_heartbeats();
  void give_advice(bool at_end);
  void wind_down(std::string reason, std::string detail, std::string message);
  [[nodiscard]] bool has_time_for_new_trial() const;
  [[nodiscard]] std::string name_of(int slot) const;
  std::optional<Closing> closing_if_idle();

  Parts parts_;
  Study& study_;
  const Config& config_;
  Deadline deadline_;
  Advice advice_;

  std::vector<Slot> slots_;
  std::set<std::string> warnings_given_;
  int training_ = 0;
  RunId last_run_id_ = 0;
  double now_ = 0, looked_for_requests_at_ = 0;  // By the awake clock.
  double epoch_seconds_ = 0, epochs_ = 0;        // Summed over this launch.
  double published_at_ = 0, reported_at_ = 0;
  Usage usage_;
  bool news_ = true, out_of_time_ = false;
  std::optional<Closing> winding_down_, closing_;
};

}  // namespace hpsweep
