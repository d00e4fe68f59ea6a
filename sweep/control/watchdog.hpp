#pragma once

#include "sweep/config/config.hpp"
#include "sweep/protocol/messages.hpp"
#include "sweep/protocol/ranks.hpp"

namespace hpsweep {

// Makes sense of the ranks' heartbeats. It has no clock and acts on nothing.
class Watchdog {
 public:
  using Ranks = std::vector<int>;

  explicit Watchdog(const TrialConfig& trial) : trial_(trial) {}

  void add_rank(const RankLocation& location, double now);
  void heard_from(int rank, double now) { ranks_[rank].heard_at = now; }
  void take_heartbeat(int rank, Heartbeat beat) { ranks_[rank].heartbeat = std::move(beat); }
  void saw_epoch(double seconds) { longest_epoch_ = std::max(longest_epoch_, seconds); }

  [[nodiscard]] double longest_epoch() const { return longest_epoch_; }
  // Infinite if a trial may be silent for ever.
  [[nodiscard]] double stall_seconds() const;
  // Since the last sign of life on any rank of the slot.
  [[nodiscard]] double silent_seconds(const Ranks& slot) const;
  // The same, but it goes on counting for a rank whose heartbeats have stopped.
  [[nodiscard]] double unheard_seconds(const Ranks& slot, double now) const;
  // Where each rank of a silent slot last was.
  [[nodiscard]] std::string describe_positions(const Ranks& slot) const;

  // Those whose heartbeats have stopped.
  [[nodiscard]] Ranks frozen_ranks(double now) const;
  [[nodiscard]] std::string name(const Ranks& some) const { return ranks_and_nodes(ranks_, some); }

 private:
  struct Rank {
    std::string node;
    double heard_at = 0;
    Heartbeat heartbeat;
  };

  const TrialConfig& trial_;
  std::vector<Rank> ranks_;
  double longest_epoch_ = 0;
};

}  // namespace hpsweep
