#pragma once

#include <algorithm>
#include <utility>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/config.hpp"

// How long the launcher waits for things, in seconds.
namespace hpsweep {

constexpr double default_stall_seconds = 30 * 60;

inline double startup_timeout_seconds() {
  const auto text = environment_variable("HPSWEEP_STARTUP_TIMEOUT");
  const auto seconds = text ? parse_duration(*text) : 600;
  if (!(seconds > 0))
    reject("HPSWEEP_STARTUP_TIMEOUT is {}; set it to a duration such as 20m",
           first_line(*text, 60));
  return *seconds;
}

// A rank that has sent no heartbeat for this long is frozen or gone.
inline double frozen_seconds(const TrialConfig& trial) {
  const double stall = trial.stall_timeout.value_or(0);
  return stall > 0 ? std::clamp(stall, 3.0, 120.0) : 120;
}

// Slower in a large job, which keeps the coordinator under 2,000 heartbeats a second.
inline double heartbeat_interval(const TrialConfig& trial, int ranks) {
  const double stall = trial.stall_timeout.value_or(0);
  const double wanted = std::max(stall > 0 ? std::clamp(stall / 12, 0.05, 2.0) : 2.0, ranks / 2e3);
  return std::min(wanted, frozen_seconds(trial) / 4);
}

// For a rank to get rid of a trial that was cancelled.
inline double release_seconds(const TrialConfig& trial) {
  return trial.entry.kind == Entry::Kind::plugin ? 0.3 : trial.entry.stop_grace + 2;
}

// Stands still while this process does, so that a suspended job does not take itself for stalled.
// Read it at least once a second.
class AwakeClock {
 public:
  double now() {
    const double reading = steady_seconds();
    return awake_ += std::min(reading - std::exchange(last_reading_, reading), 1.0);
  }

 private:
  double awake_ = 0, last_reading_ = steady_seconds();
};

}  // namespace hpsweep
