#pragma once

#include "core/base/backoff.hpp"
#include "launcher/coordination/watchdog.hpp"
#include "launcher/output/logs.hpp"
#include "launcher/training/watch.hpp"

namespace hpsweep {

// The ranks that watch rank 0: its neighbour, and one on another node in case its node is lost.
std::vector<int> deputies(const slurm::Plan& plan);

// Rank 0's end of the job's messages. It keeps rank 0's own watch going, tells the deputies that
// it lives, and files the trials' output, whatever else the caller is waiting for.
class Switchboard {
 public:
  struct Letter {
    int rank = 0;
    ToCoordinator message;
  };

  Switchboard(World& world, const slurm::Plan& plan, const TrialConfig& trial, Watch& watch,
              Watchdog& watchdog, Logs& logs);

  World& world() { return world_; }
  // By the awake clock, as of the last receive().
  [[nodiscard]] double now() const { return now_; }

  // Waits for a few milliseconds at most.
  std::optional<Letter> receive();
  void tell_all(const ToWatch& message);

  // Output is dropped from now on.
  void stop_logging() { logging_ = false; }
  // Those that have not answered a Leave.
  [[nodiscard]] const std::set<int>& still_there() const { return still_there_; }

 private:
  void file_output(int rank, Output output);

  World& world_;
  const slurm::Plan& plan_;
  Watch& watch_;
  Watchdog& watchdog_;
  Logs& logs_;
  std::vector<int> deputies_;
  double alive_seconds_;
  AwakeClock clock_;
  double now_ = 0, ticked_at_ = 0, alive_at_ = 0;
  Backoff backoff_{50e-6};
  std::vector<std::pair<TrialId, int>> last_writers_;  // By slot.
  std::set<int> still_there_;
  bool logging_ = true;
};

}  // namespace hpsweep
