#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// The coordinator's replies to a run's reports, and which of them the run has to wait for.
class Replies {
 public:
  void receive(const ReportReply& reply) { latest_ = reply; }
  [[nodiscard]] bool has_come() const { return latest_.has_value(); }

  // Whether the run has to wait for the reply to this report.
  bool is_needed_for(const EpochReport& report, double now);
  // Whether replies come so late that the run goes on without this one, which an earlier one
  // has foretold.
  [[nodiscard]] bool is_worth_skipping(const EpochReport& report, double now) const;
  // Whether the job is known to have time for so many more epochs like this one.
  [[nodiscard]] bool assure_epochs(int count, const EpochReport& report, double now) const;
  void ask(double now);
  // The answer to the latest question, once it has come.
  const ReportReply* take(double now);
  // From now on any reply may say to pause or to stop.
  void await_all() { awaits_all_ = true; }

  // A report of less progress is known to be told to go on. It is 0 unless the epochs are so short
  // that waiting for replies would slow them.
  [[nodiscard]] double known_until() const;
  void excuse(double seconds) { waited_seconds_ -= seconds; }
  // Since the last call.
  double take_waited_seconds() { return std::max(0.0, std::exchange(waited_seconds_, 0)); }

 private:
  [[nodiscard]] bool goes_on() const;

  std::optional<ReportReply> latest_;
  bool epochs_are_brief_ = false, awaits_all_ = false;
  double asked_at_ = 0, answered_at_ = 0, latest_wait_ = 0, waited_seconds_ = 0;
};

}  // namespace hpsweep
