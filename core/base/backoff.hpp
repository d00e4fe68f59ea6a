#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/base/duration.hpp"

namespace hpsweep {

inline void sleep_seconds(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

// One turn of a spin. Where another process wants the core, a yield gives it a whole time slice,
// while the shortest sleep does not.
inline void yield_cpu() {
  thread_local double contended_until = 0;
  const double now = steady_seconds();
  if (now < contended_until) return sleep_seconds(10e-6);
  ::sched_yield();
  if (steady_seconds() - now > 1e-3) contended_until = now + 0.05;
}

// Paces a polling loop. It spins at first, as most answers come in microseconds, and then sleeps
// for an eighth of the time waited so far: a wait grows by at most that, and costs next to no CPU.
class Backoff {
 public:
  explicit Backoff(double spin_seconds = 200e-6) : spin_seconds_(spin_seconds) {}

  [[nodiscard]] double waited() const { return steady_seconds() - start_; }
  void reset() { start_ = steady_seconds(); }

  // 0 while it is time to spin.
  [[nodiscard]] double next_sleep() const {
    const double so_far = waited();
    return so_far < spin_seconds_ ? 0
                                  : std::min((so_far - spin_seconds_) / 8 + 10e-6, longest_sleep);
  }

  void pause() const {
    const double seconds = next_sleep();
    if (seconds > 0) {
      sleep_seconds(seconds);
    } else {
      yield_cpu();
    }
  }

 private:
  static constexpr double longest_sleep = 4e-3;

  double spin_seconds_;
  double start_ = steady_seconds();
};

}  // namespace hpsweep
