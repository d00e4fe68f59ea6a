#pragma once

#include <deque>

#include "tests/sweep/simulator/trial_code.hpp"

namespace hpsweep::simulator {

// A rank's monitor and its worker: what launcher/worker does around a RunMachine. Waiting is done
// by leaving a `Then` behind.
class Rank {
 public:
  Rank(JobRanks& job, int slot, int position) : job_(job), slot_(slot), position_(position) {}
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  // For its job.
  void receive(const ToWorker& message);
  void receive(const ToMonitor& message);
  void send_heartbeat();
  void freeze();
  // Its worker dies at once, or its device fails, which shows at the end of a run.
  void break_down();
  [[nodiscard]] bool in_run() const { return machine_.has_value(); }
  [[nodiscard]] const Assignment* uncancelled_run() const {
    return machine_ && cancelled_ != machine_->id() && !machine_->over() ? &machine_->assignment()
                                                                         : nullptr;
  }

  // For the trial's code.
  [[nodiscard]] int slot() const { return slot_; }
  [[nodiscard]] int position() const { return position_; }
  [[nodiscard]] bool is_damaged() const { return is_damaged_; }
  RunMachine& machine();
  // Performs what the latest call leads to. `then` follows, unless the run is over.
  void drive(Then then);
  void work(double seconds, Then then);
  void fail(Outcome outcome, const std::string& cause);
  void leave();

 private:
  struct Collective {
    Step step;
    std::uint64_t word = 0;
    std::function<void(std::optional<std::uint64_t>)> then;  // Nothing: out of step.
  };

  [[nodiscard]] int world_rank() const;
  [[nodiscard]] Rank& peer(int position) const;
  void take_start();
  void write_in_background(const action::WriteCheckpoint& write);
  void join(Collective collective);
  void clean_up();

  JobRanks& job_;
  int slot_, position_;
  TrialCode code_{job_, *this};
  std::deque<ToWorker> inbox_;
  std::optional<RunMachine> machine_;
  std::optional<Then> waiting_;  // For a message.
  bool is_writing_ = false;
  std::optional<Then> awaiting_write_;
  std::optional<Collective> collective_;
  RunId cancelled_ = 0;
  bool worker_runs_ = true, monitor_runs_ = true, is_damaged_ = false;
  bool winding_down_ = false, out_of_step_ = false, busy_ = false;
  double active_at_ = 0;
};

}  // namespace hpsweep::simulator
