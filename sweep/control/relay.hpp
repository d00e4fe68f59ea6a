#pragma once

#include <deque>

#include "sweep/control/deadline.hpp"
#include "sweep/control/events.hpp"

namespace hpsweep {

// Where one job's time went, by the wall clock. A second of a run counts as much as the run's load.
struct Usage {
  double available = 0, busy = 0;
  double checkpoints = 0, verdicts = 0;  // Both are parts of `busy`.
  double tail = 0;                       // Idle, after each rank's last run.
};

// A job's own side of the sweep, with no MPI, clock, file or thread. It knows what the job's slots
// run, and keeps their messages until a leader has acknowledged them. So it can tell any new
// leader, its own job too, all that the last one may have missed.
class Relay {
 public:
  // `job` has no runs and no batch. `deadline` is in Unix seconds.
  Relay(Offer job, std::optional<double> deadline, Time now);

  // A rank's message that the job's own coordinator is given.
  void note(int rank, const ToCoordinator& message, Time now);
  // A rank's message for the coordinator in another job.
  void send(int rank, ToCoordinator message, Time now);
  // From either coordinator.
  void receive(const Orders& orders, Time now);

  // The job's ranks are ready, and their time counts from now.
  void start_counting(Time now) {
    began_ = now.wall;
    heard_at_.assign(heard_at_.size(), now.awake);
  }

  // For a new leader. Later batches go on from it.
  Offer offer(Time now);
  std::optional<Batch> take_batch(Time now);
  // The job has lost the lead. Its successor has given its runs up, so it returns as another job.
  void rename(std::string name) { job_.job.name = std::move(name); }

  // How long until take_batch() has something.
  [[nodiscard]] double seconds_to_batch(Time now) const;
  // How long the job may go without looking for orders.
  [[nodiscard]] double read_interval(Time now) const;
  // The job must be gone, whether or not a leader has said so.
  [[nodiscard]] std::optional<Closing> reason_to_leave(Time now, double answer_timeout) const;

  // Once a leader has sent the job away: the checkpoints that no journal will ever name.
  [[nodiscard]] std::vector<std::string> stray_checkpoints() const;

  [[nodiscard]] const Joined& job() const { return job_.job; }
  [[nodiscard]] bool has_joined() const { return job_.returns; }
  [[nodiscard]] bool asks_for_fresh_start() const { return job_.fresh; }
  // Of the rank's slot, if that run is its latest.
  [[nodiscard]] std::optional<TrialId> trial_of(int rank, RunId run_id) const;
  [[nodiscard]] Usage usage(Time now) const;

 private:
  struct SlotRun {
    HeldRun held;
    int slot = 0;
    double began = 0, began_wall = 0, saved_at = 0, load = 1;
    bool has_ended = false;
  };
  struct Kept {
    std::int64_t batch = 0;
    int rank = 0;
    ToCoordinator message;
  };

  SlotRun* run_of(int rank, RunId run_id);
  void track(int rank, const ToCoordinator& message, Time now);
  void count_as_journalled(int rank, const ToCoordinator& message);
  void start(const StartRun& start, Time now);
  void end(SlotRun* run, Time now);
  Batch begin_batch(Time now);

  Offer job_;
  std::vector<int> slot_of_rank_;   // That of its latest run, or -1.
  std::vector<double> idle_since_;  // By rank, once its latest run has ended.
  std::vector<double> heard_at_;    // By rank.
  std::vector<std::optional<SlotRun>> runs_;
  double load_ = 0;  // Of the runs that have not ended.
  Usage usage_;
  double began_;
  std::optional<double> deadline_;
  double cut_off_ = INFINITY, leave_by_ = INFINITY;  // Unix seconds.
  std::optional<Closing> signalled_;

  std::deque<Kept> unacknowledged_;
  std::size_t unsent_ = 0;  // The last of those.
  std::vector<std::pair<int, ToCoordinator>> for_every_leader_, samples_;
  std::map<int, Heartbeat> heartbeats_;
  std::int64_t last_batch_ = 0, offered_batch_ = 0, acknowledged_ = 0;
  bool was_sent_away_ = false;
  double sent_at_ = 0, exchanged_at_ = 0, waiting_since_ = 0;
};

}  // namespace hpsweep
