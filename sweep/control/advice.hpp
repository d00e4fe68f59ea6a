#pragma once

#include <list>
#include <map>
#include <set>

#include "sweep/control/job_state.hpp"
#include "sweep/control/metric_spelling.hpp"
#include "sweep/control/outbox.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Warnings that only training can bring to light. Each is given once.
class Advice {
 public:
  Advice(Study& study, Outbox& outbox);

  // `unread` is known only for a plugin.
  void trial_returned(const TrialRecord& trial,
                      const std::optional<std::vector<std::string>>& unread);
  void trial_gave_result(const TrialRecord& trial);
  void disk_is_slow(double access_seconds);
  void reported_early(const std::vector<std::string>& metrics, double now) {
    spelling_.reported_early(metrics, now);
  }

  // With `at_end`, also the warnings that more trials might still have cleared up.
  void give_on_job(JobState& job, Time now, bool at_end);
  // It also journals the findings of the present event.
  void give_on_sweep(const std::list<JobState>& jobs, Time now, bool at_end);

 private:
  void warn_of_bad_slots(const std::list<JobState>& jobs);
  void warn_of_scored_report(const TrialRecord& trial);
  void warn_of_waiting_trials();
  std::optional<std::string> take_unread_warning(bool at_end);
  std::optional<std::string> take_nan_warning(bool at_end);

  Study& study_;
  const Config& config_;
  const History& history_;
  Outbox& outbox_;
  MetricSpelling spelling_{config_, history_, outbox_};
  std::map<std::string, int> times_unread_;  // Searched parameters that no trial has read yet.
  std::set<int> awaited_sizes_;              // Those that the user has been told of.
  int nan_scores_ = 0;
  bool watches_for_nan_ = true, has_named_disk_ = false;
};

}  // namespace hpsweep
