#pragma once

#include <algorithm>
#include <utility>

#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/protocol/timeouts.hpp"

// How long the launcher waits for things, in seconds.
namespace hpsweep {

inline double startup_timeout_seconds() {
  const auto text = environment_variable("HPSWEEP_STARTUP_TIMEOUT");
  const auto seconds = text ? parse_duration(*text) : 600;
  if (!(seconds > 0))
    reject("HPSWEEP_STARTUP_TIMEOUT is {}; set it to a duration such as 20m",
           first_line(*text, 60));
  return *seconds;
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
