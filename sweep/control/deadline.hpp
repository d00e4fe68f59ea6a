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
        spare_seconds_(std::clamp((end_ - began) / 25, 0.25, 120.0)),
        most_spare_seconds_(std::min((end_ - began) / 3, 120.0)) {}

  void saw_checkpoint(double seconds) { longest_save_ = std::max(longest_save_, seconds); }
  // After its trials have saved, a job may yet have to take the lead to get them into the journal.
  void saw_slow_disk(double access_seconds) {
    constexpr double accesses_to_lead = 40;
    spare_seconds_ =
        std::max(spare_seconds_, std::min(accesses_to_lead * access_seconds, most_spare_seconds_));
  }
  // Another job's word on its time left comes late, so the earliest end is the nearest to the
  // truth.
  void end_by(double time) { end_ = std::min(end_, time); }
  // The sweep's budget is spent by `time`, which moves as jobs come and go. `span` is how long the
  // whole budget would last.
  void spend_budget_by(double time, double span) {
    budget_end_ = time;
    budget_margin_ = std::clamp(span / 50, 0.25, 120.0);
  }
  // For a signal after which SIGKILL is near.
  void cut_off_by(double time) { cut_off_ = std::min(cut_off_, time); }

  // Whether the job has a time limit of its own.
  [[nodiscard]] bool is_set() const { return std::isfinite(end_); }
  [[nodiscard]] bool budget_ends_first() const {
    return budget_end_ - budget_margin_ < end_ - exit_seconds_ - spare_seconds_;
  }
  [[nodiscard]] bool is_cut_off() const { return std::isfinite(cut_off_); }
  [[nodiscard]] double exit_seconds() const { return exit_seconds_; }
  // Whether that much training, and a checkpoint after it, can be done. Epochs vary a little.
  [[nodiscard]] bool has_time_for(double seconds, double now) const {
    return finish_of(seconds, now) + spare_seconds_ < end_ - exit_seconds_ &&
           has_budget_for(seconds, now);
  }
  // For how long the time limit still lets a trial train.
  [[nodiscard]] double training_seconds(double now) const {
    return end_ - exit_seconds_ - spare_seconds_ - finish_of(0, now);
  }
  [[nodiscard]] bool has_budget_for(double seconds, double now) const {
    return finish_of(seconds, now) + budget_margin_ < budget_end_;
  }
  // For how long the budget still lets a trial train.
  [[nodiscard]] double budget_seconds(double now) const {
    return budget_end_ - budget_margin_ - finish_of(0, now);
  }
  // Trials that still run are given up, to leave time for writing the tables and for leaving.
  [[nodiscard]] bool is_past(double now) const {
    return now >= std::min(cut_off_, end_ - exit_seconds_);
  }
  [[nodiscard]] bool is_over_budget(double now) const { return now >= budget_end_; }

 private:
  [[nodiscard]] double finish_of(double seconds, double now) const {
    return now + 1.2 * seconds + 1.5 * longest_save_;
  }

  double end_, exit_seconds_, spare_seconds_, most_spare_seconds_;
  double cut_off_ = INFINITY, longest_save_ = 0;
  double budget_end_ = INFINITY, budget_margin_ = 0;
};

}  // namespace hpsweep
