#pragma once

#include <deque>

#include <map>
#include <set>
#include "tests/sweep/simulator/trial_code.hpp"

namespace hpsweep::simulator {

// A rank's monitor and its worker: what launcher/worker does around a RunMachine. Waiting is done
// by leaving a `Then` behind.
class Rank {
 public:
  Rank(JobRanks& job, int rank) : job_(job), rank_(rank) {}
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
  [[nodiscard]] bool trains() const { return worker_runs_ && busy_ && !has_finished_; }
  [[nodiscard]] const Assignment* uncancelled_run() const {
    return machine_ && cancelled_ != machine_->id() && !machine_->over() ? &machine_->assignment()
                                                                         : nullptr;
  }

  // For the trial's code.
  [[nodiscard]] const std::vector<int>& slot() const;
  [[nodiscard]] int size() const { return static_cast<int>(slot().size()); }
  [[nodiscard]] int position() const { return position_; }
  [[nodiscard]] bool is_damaged() const { return is_damaged_; }
  RunMachine& machine();
  // Performs what the latest call leads to. `then` follows, unless the run is over.
  void drive(Then then);
  void work(double seconds, Then then);
  void fail(Outcome outcome, const std::string& cause);
  void leave();
  // Until all the trial's ranks have begun that epoch. The code is killed if the run ends first.
  void await_ranks(int epoch, Then then);
  [[nodiscard]] bool root_has_left() const { return machine_->root_has_left(); }

 private:
  struct Collective {
    Step step;
    std::uint64_t word = 0;
    std::function<void(std::optional<std::uint64_t>)> then;  // Nothing: out of step.
  };
  // This rank's part of a checkpoint, until all parts are committed or the run is cancelled.
  struct Part {
    action::WriteCheckpoint write;
    State copy;
    bool is_written = false, has_failed = false;
  };
  struct Left {  // All ranks have left the trial's code.
    bool is_explained = false, was_cut_off = false;
  };

  [[nodiscard]] Rank& peer(int position) const;
  void take_start();
  void take_messages();
  void send_to_peers(const ToWorker& message);
  void wait(const action::Wait& wait, Then then);
  void write_part(const action::WriteCheckpoint& write, Then then);
  void commit_parts();
  void end_write();
  void join(Collective collective);
  void give_up_collective();
  void answer_leaving();
  void pass_barrier();
  void clean_up();
  void finish();

  JobRanks& job_;
  int rank_, slot_ = 0, position_ = 0;
  std::set<int> closed_slots_;
  std::optional<int> leaving_;  // The closed slot whose run it is still in.
  TrialCode code_{job_, *this};
  std::deque<ToWorker> inbox_;
  std::map<int, SilentPeers> silent_peers_;  // By slot.
  std::optional<RunMachine> machine_;
  std::optional<Then> waiting_;  // For a message.
  std::optional<Part> part_;
  std::optional<Then> awaiting_write_;
  std::optional<Collective> collective_;
  std::optional<Left> has_left_;
  std::optional<Then> at_barrier_;
  int barrier_ = 0;  // The latest epoch that it has come to in this run.
  RunId cancelled_ = 0;
  bool worker_runs_ = true, monitor_runs_ = true, is_damaged_ = false;
  bool winding_down_ = false, out_of_step_ = false, has_finished_ = false, busy_ = false;
  double active_at_ = 0;
};

}  // namespace hpsweep::simulator
