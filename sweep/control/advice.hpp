#pragma once

#include <map>
#include <set>

#include "sweep/control/events.hpp"
#include "sweep/control/metric_spelling.hpp"

namespace hpsweep {

// Warnings that only training can bring to light. Each is given once.
class Advice {
 public:
  Advice(const Config& config, const History& history);

  // `unread` is known only for a plugin.
  void trial_returned(const TrialRecord& trial,
                      const std::optional<std::vector<std::string>>& unread);
  void reported_early(const std::vector<std::string>& metrics, double now) {
    spelling_.reported_early(metrics, now);
  }
  void code_edited(TrialId trial, const CodeVersion& code);

  // With `at_end`, also the warnings that more trials might still have cleared up.
  void give(Effects& effects, double now, bool at_end);

 private:
  std::optional<std::string> take_unread_warning(bool at_end);
  std::optional<std::string> take_nan_warning(bool at_end);

  const Config& config_;
  const History& history_;
  MetricSpelling spelling_{config_, history_};
  std::set<std::string> edits_seen_;  // By hash.
  std::vector<Found> edits_to_tell_;
  std::map<std::string, int> times_unread_;  // Searched parameters that no trial has read yet.
  int nan_scores_ = 0;
  bool watches_for_nan_ = true;
};

}  // namespace hpsweep
