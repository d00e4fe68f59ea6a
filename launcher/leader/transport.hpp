#pragma once

#include "core/base/backoff.hpp"
#include "launcher/leader/watchdog.hpp"
#include "launcher/views/logs.hpp"
#include "launcher/worker/monitor.hpp"

namespace hpsweep {

// The ranks that watch rank 0: its neighbour, and one on another node in case its node is lost.
std::vector<int> coordinator_watchers(const slurm::Plan& plan);

// Rank 0's end of the job's messages. It keeps rank 0's own monitor going, tells the watchers that
// it lives, and files the trials' output, whatever else the caller is waiting for.
class Transport {
 public:
  struct Envelope {
    int rank = 0;
    ToCoordinator message;
  };

  Transport(World& world, const slurm::Plan& plan, const TrialConfig& trial, Monitor& monitor,
            Watchdog& watchdog, Logs& logs);

  World& world() { return world_; }
  // By the awake clock, as of the last receive().
  [[nodiscard]] double now() const { return now_; }

  // Waits for a few milliseconds at most.
  std::optional<Envelope> receive();
  void tell_all(const ToMonitor& message);

  // Output is dropped from now on.
  void stop_logging() { logging_ = false; }
  // Those that have not answered a Leave.
  [[nodiscard]] const std::set<int>& still_there() const { return still_there_; }

 private:
  void file_output(int rank, Output output);

  World& world_;
  const slurm::Plan& plan_;
  Monitor& monitor_;
  Watchdog& watchdog_;
  Logs& logs_;
  std::vector<int> watchers_;
  double alive_seconds_;
  AwakeClock clock_;
  double now_ = 0, ticked_at_ = 0, alive_at_ = 0;
  Backoff backoff_{50e-6};
  std::vector<std::pair<TrialId, int>> last_writers_;  // By slot.
  std::set<int> still_there_;
  bool logging_ = true;
};

}  // namespace hpsweep
