#pragma once

#include "sweep/control/outbox.hpp"
#include "sweep/history/history.hpp"

namespace hpsweep {

// Compares the metrics that the config names with the first that the trials report, so that a
// misspelt one costs an epoch and not an allocation.
class MetricSpelling {
 public:
  MetricSpelling(const Config& config, const History& history, Outbox& outbox)
      : config_(config), history_(history), outbox_(outbox) {}

  // A trial has reported these before its first epoch.
  void reported_early(const std::vector<std::string>& names, double now);
  void give(double now, bool at_end);

 private:
  void check_early_reports(double now);
  void check_first_epoch();

  const Config& config_;
  const History& history_;
  Outbox& outbox_;
  std::vector<std::string> early_names_;
  std::optional<double> early_since_, latest_early_at_, first_epoch_at_;
  bool told_of_objective_ = false, done_ = false;
};

}  // namespace hpsweep
