#pragma once

#include "launcher/system/messages.hpp"
#include "slurm/plan.hpp"

namespace hpsweep {

// Makes sense of the ranks' heartbeats. It has no clock and acts on nothing.
class Watchdog {
 public:
  Watchdog(const slurm::Plan& plan, const TrialConfig& trial)
      : plan_(plan), trial_(trial), ranks_(plan.ranks.size()) {}

  void heard_from(int rank, double now) { ranks_[rank].heard_at = now; }
  void take_heartbeat(int rank, Heartbeat heartbeat) {
    ranks_[rank].heartbeat = std::move(heartbeat);
  }
  void saw_epoch(double seconds) { longest_epoch_ = std::max(longest_epoch_, seconds); }

  [[nodiscard]] double longest_epoch() const { return longest_epoch_; }
  // Infinite if a trial may be silent for ever.
  [[nodiscard]] double stall_seconds() const;
  // Since the last sign of life on any rank of the slot.
  [[nodiscard]] double silent_seconds(int slot, RunId run_id) const;
  // The same, but it counts on for a rank whose heartbeats have stopped.
  [[nodiscard]] double unheard_seconds(int slot, double now) const;
  // Where each rank of a silent slot last was.
  [[nodiscard]] std::string describe_positions(int slot) const;

  // A message that names the ranks whose heartbeats have stopped, if any have.
  [[nodiscard]] std::optional<std::string> frozen_ranks(double now) const;
  [[nodiscard]] std::string name(const std::vector<int>& ranks) const;

 private:
  struct Rank {
    double heard_at = 0;
    Heartbeat heartbeat;
  };

  const slurm::Plan& plan_;
  const TrialConfig& trial_;
  std::vector<Rank> ranks_;
  double longest_epoch_ = 0;
};

}  // namespace hpsweep
