#include "sweep/control/run.hpp"

#include <algorithm>
#include <utility>

namespace hpsweep {

void Run::adopt(int repeated_saves, double epoch_seconds) {
  is_adopted_ = true;
  repeated_saves_ = repeated_saves;
  epoch_seconds_ = epoch_seconds;
}

bool Run::take_save() {
  if (repeated_saves_ <= 0) return true;
  --repeated_saves_;
  return false;
}

void Run::reported(double seconds, bool can_checkpoint) {
  is_adopted_ = false;
  reports_without_saving_ = can_checkpoint ? 0 : reports_without_saving_ + 1;
  // One quick epoch does not make the next one quick.
  epoch_seconds_ = std::max(seconds, 0.8 * epoch_seconds_);
  shortest_epoch_seconds_ =
      shortest_epoch_seconds_ > 0 ? std::min(seconds, 1.1 * shortest_epoch_seconds_) : seconds;
}

std::optional<double> Run::add_wait(double seconds) {
  constexpr double least_seconds = 0.25;
  waited_seconds_ += seconds;
  if (waited_seconds_ < least_seconds) return std::nullopt;
  return std::exchange(waited_seconds_, 0);
}

void Run::answered(const ReportReply& reply, double now) {
  answered_at_ = now;
  is_ending_ = reply.verdict != Verdict::proceed || reply.pause_once_saved;
}

// A report waits for half the interval, on average. So the interval is a 400th of the time that
// the epoch has taken, once the epoch may be about to end.
double Run::read_interval(bool has_ended, double now) const {
  const double elapsed = now - answered_at_;
  const double until_due = is_ending_ || has_ended ? 0 : 0.8 * shortest_epoch_seconds_ - elapsed;
  return std::max(elapsed / 400, std::min(until_due, shortest_epoch_seconds_ / 40));
}

std::optional<bool> Run::yields() const {
  return is_adopted_ ? std::nullopt : std::optional(yields_);
}

bool Run::delay_pause(bool can_checkpoint, bool may_be_last_report, double now) {
  if (std::exchange(pause_delayed_, true)) return false;
  // The trial may have read should_checkpoint just before it turned true.
  if (can_checkpoint) return true;
  constexpr double seconds_to_return = 10;
  if (may_be_last_report) pause_by_ = now + seconds_to_return;
  return may_be_last_report;
}

void Run::stop_soon(double now) {
  constexpr double seconds_to_stop = 10;
  stop_by_ = std::min(stop_by_, now + seconds_to_stop);
}

double Run::silent_seconds(double of_ranks, double now) const {
  return std::min(of_ranks, now - answered_at_);
}

Run::Overdue Run::check(double silent_seconds, double stall_seconds, double now) {
  if (silent_seconds >= stall_seconds) return Overdue::stalled;
  if (now >= start_.times_out_at) return Overdue::timed_out;
  if (now >= stop_by_) return Overdue::stop;
  if (now >= pause_by_) return Overdue::pause;
  const bool is_silent = silent_seconds >= stall_seconds / 3;
  const bool was_silent = std::exchange(warned_of_silence_, is_silent);
  return is_silent && !was_silent ? Overdue::silent : Overdue::nothing;
}

}  // namespace hpsweep
