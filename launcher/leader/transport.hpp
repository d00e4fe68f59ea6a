#pragma once

#include <set>

#include "core/base/backoff.hpp"
#include "launcher/worker/monitor.hpp"
#include "sweep/control/events.hpp"

namespace hpsweep {

// The ranks that watch rank 0: its neighbour, and one on another node in case its node is lost.
std::vector<int> coordinator_watchers(const slurm::Plan& plan);

// Rank 0's end of the job's messages, over MPI. While it is polled it also keeps rank 0's
// own monitor going, and tells the watchers that rank 0 lives.
class Transport {
 public:
  Transport(World& world, const slurm::Plan& plan, const TrialConfig& trial);
  // Once the job has started.
  void attach(Monitor& monitor) { monitor_ = &monitor; }

  // Seconds on an AwakeClock, as of the last receive() or keep_alive().
  [[nodiscard]] double now() const { return now_; }

  // Waits for a few milliseconds at most, and no longer than it is told, which may be 0.
  std::optional<event::Message> receive(double longest_wait = INFINITY);
  // Call it often during work in which receive() cannot be called.
  void keep_alive();
  void send(const Orders& orders);
  void shut_down(bool now);

  // The ranks that have not answered a Shutdown.
  [[nodiscard]] const std::set<int>& unacknowledged() const { return unacknowledged_; }

 private:
  World& world_;
  Monitor* monitor_ = nullptr;
  std::vector<int> watchers_;
  double keep_alive_seconds_;
  AwakeClock clock_;
  double now_ = 0, ticked_at_ = 0, kept_alive_at_ = 0;
  Backoff backoff_{50e-6};
  std::set<int> unacknowledged_;
};

}  // namespace hpsweep
