#include "sweep/run/replies.hpp"

#include <algorithm>

namespace hpsweep {

// Very short epochs go on without a reply that is known in advance. They still wait for one now and
// then, to hear of the time limit or of a stop by the user, and to keep the coordinator in reach.
bool Replies::is_needed_for(const EpochReport& report, double now) {
  constexpr double short_epoch_seconds = 0.02, seconds_between_replies = 0.5;
  const double since_reply = now - answered_at_;
  // The reply to a trial that can save may ask for the weights of this very epoch.
  epochs_are_brief_ =
      !report.can_checkpoint && std::min(report.seconds, since_reply) < short_epoch_seconds;
  return report.last || report.reach().progress >= known_until() ||
         since_reply >= seconds_between_replies;
}

// On a slow disk, a reply through files takes seconds. Asking only so often keeps the waits to half
// a percent of the time.
bool Replies::is_worth_skipping(const EpochReport& report, double now) const {
  constexpr double slow_reply_seconds = 0.15, longest_seconds = 600;
  if (!goes_on() || latest_wait_ < slow_reply_seconds || report.last) return false;
  return report.reach().progress < latest_->next_judged &&
         now - asked_at_ < std::min(200 * latest_wait_, longest_seconds) &&
         assure_epochs(1, report, now);
}

bool Replies::assure_epochs(int count, const EpochReport& report, double now) const {
  constexpr double margin = 1.25;  // More than the coordinator's.
  return latest_ && now - asked_at_ + count * margin * report.seconds < latest_->assured_seconds;
}

bool Replies::goes_on() const {
  return latest_ && latest_->verdict == Verdict::proceed && !awaits_all_;
}

double Replies::known_until() const {
  return goes_on() && epochs_are_brief_ ? latest_->next_judged : 0;
}

void Replies::ask(double now) {
  latest_.reset();
  asked_at_ = now;
}

const ReportReply* Replies::take(double now) {
  if (!latest_) return nullptr;
  waited_seconds_ += latest_wait_ = now - asked_at_;
  answered_at_ = now;
  return &*latest_;
}

}  // namespace hpsweep
