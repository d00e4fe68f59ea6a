#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

namespace hpsweep {

// What there is still time for before a job must be gone. Times are Unix seconds.
class Deadline {
 public:
  // The margins grow with the time from `began` to `end`.
  Deadline(std::optional<double> end, double began)
      : end_(end.value_or(INFINITY)),
        exit_seconds_(std::clamp((end_ - began) / 25, 0.25, 20.0)),
        spare_seconds_(std::clamp((end_ - began) / 25, 0.25, 120.0)) {}

  void saw_checkpoint(double seconds) { longest_save_ = std::max(longest_save_, seconds); }
  // Another job's word on its time left comes late, so the earliest end is the nearest to the
  // truth.
  void end_by(double time) { end_ = std::min(end_, time); }
  // For a signal after which SIGKILL is near.
  void cut_off_by(double time) { cut_off_ = std::min(cut_off_, time); }

  // Whether is_past() will become true by itself.
  [[nodiscard]] bool is_set() const { return std::isfinite(end_); }
  [[nodiscard]] bool is_cut_off() const { return std::isfinite(cut_off_); }
  [[nodiscard]] double exit_seconds() const { return exit_seconds_; }
  // Whether that much training, and a checkpoint after it, can be done. Epochs vary a little.
  [[nodiscard]] bool has_time_for(double seconds, double now) const {
    return now + 1.2 * seconds + 1.5 * longest_save_ + spare_seconds_ < end_ - exit_seconds_;
  }
  // Trials that still run are given up, to leave time for writing the tables and for leaving.
  [[nodiscard]] bool is_past(double now) const {
    return now >= std::min(cut_off_, end_ - exit_seconds_);
  }

 private:
  double end_, exit_seconds_, spare_seconds_;
  double cut_off_ = INFINITY, longest_save_ = 0;
};

}  // namespace hpsweep
