#pragma once

#include <algorithm>

#include "sweep/config/config.hpp"

// The time-outs that the ranks and the coordinator must agree on, in seconds.
namespace hpsweep {

// A rank that has sent no heartbeat for this long is frozen or gone.
inline double frozen_seconds(const TrialConfig& trial) {
  const double stall = trial.stall_timeout.value_or(0);
  return stall > 0 ? std::clamp(stall, 3.0, 120.0) : 120;
}

// Longer in a large job, which keeps the coordinator under 2,000 heartbeats a second.
inline double heartbeat_interval(const TrialConfig& trial, int ranks) {
  const double stall = trial.stall_timeout.value_or(0);
  const double wanted = std::max(stall > 0 ? std::clamp(stall / 12, 0.05, 2.0) : 2.0, ranks / 2e3);
  return std::min(wanted, frozen_seconds(trial) / 4);
}

// For how much longer other jobs may be silent, after one access to the disk has taken this job so
// long. When a file server comes back, its clients try again at times up to a minute apart.
inline double excused_seconds(double access_seconds) {
  constexpr double least_stall = 3, longest_excuse = 90;
  return access_seconds < least_stall ? 0 : std::min(access_seconds, longest_excuse);
}

// For a rank to get rid of a trial that was cancelled.
inline double release_seconds(const TrialConfig& trial) {
  return trial.entry.kind == Entry::Kind::plugin ? 0.3 : trial.entry.stop_grace + 2;
}

}  // namespace hpsweep
