#pragma once

#include <optional>
#include <unordered_map>
#include <utility>

#include "sweep/history/history.hpp"
#include "sweep/policy/schedule/scheduler.hpp"

namespace hpsweep {

// Shows a scheduler each trial's reports, as stretches of equal standing, and gets its verdicts.
class Judge {
 public:
  Judge(const Config& config, const History& history, Scheduler& scheduler)
      : config_(config), history_(history), scheduler_(scheduler) {}

  // These two take a new epoch's report, which the history has yet to take.
  [[nodiscard]] Verdict verdict(const Reported& report) const;
  void observe(const Reported& report);
  void ended(const TrialRecord& trial);

  // Whether a paused trial may only seem to be behind, by what was interpolated for it at its rung:
  // no other trial has beaten its last report at equal progress.
  [[nodiscard]] bool may_lead(const TrialRecord& trial) const;
  // The progress at which a searcher can compare a stopped trial with others that were stopped.
  [[nodiscard]] std::optional<double> common_progress(const TrialRecord& trial) const;

 private:
  [[nodiscard]] std::optional<Stretch> stretch_of(const Reported& report) const;

  const Config& config_;
  const History& history_;
  Scheduler& scheduler_;
  std::unordered_map<TrialId, std::pair<double, Losses>> latest_;  // With their progress.
  bool first_report_is_untrained_ = false;
};

}  // namespace hpsweep
