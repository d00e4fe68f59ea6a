#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

namespace hpsweep {

// What there is still time for before the launch must be gone. Times are steady seconds.
class Deadline {
 public:
  Deadline(std::optional<double> deadline, double now)
      : deadline_(deadline.value_or(INFINITY)),
        margin_(std::clamp((deadline_ - now) / 25, 0.25, 20.0)),
        lead_(std::clamp((deadline_ - now) / 25, 0.25, 120.0)) {}

  void saw_checkpoint(double seconds) { longest_save_ = std::max(longest_save_, seconds); }
  // For a signal after which SIGKILL is near.
  void cut_off_by(double time) { cut_off_ = std::min(cut_off_, time); }

  [[nodiscard]] std::optional<double> seconds_left(double now) const {
    return std::isfinite(deadline_) ? std::optional(deadline_ - now) : std::nullopt;
  }
  // Whether that much training, and a checkpoint after it, can be done. Epochs vary a little.
  [[nodiscard]] bool has_time_for(double seconds, double now) const {
    return now + 1.2 * seconds + 1.5 * longest_save_ + lead_ < deadline_ - margin_;
  }
  // Trials that still run are given up, to leave time for the tables and for leaving.
  [[nodiscard]] bool is_past(double now) const {
    return now >= std::min(cut_off_, deadline_ - margin_);
  }

 private:
  double deadline_, margin_, lead_;
  double cut_off_ = INFINITY, longest_save_ = 0;
};

}  // namespace hpsweep
