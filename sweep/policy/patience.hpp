#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "sweep/history/history.hpp"

namespace hpsweep {

// Counts the configurations since the last one that improved on all before it, for stop.patience.
class Patience {
 public:
  Patience(const Config& config, const History& history) : config_(config), history_(history) {}

  // Each record, once the history has taken it.
  void observe(const Record& record);
  // It comes back if a trial that still runs turns out to be better.
  [[nodiscard]] bool is_lost() const { return config_.patience && count_ >= *config_.patience; }

 private:
  void take(const TrialRecord& trial);
  bool improves(const Losses& losses);

  const Config& config_;
  const History& history_;
  std::vector<Losses> front_;  // With one metric, the best result.
  std::set<TrialId> counted_;  // Configurations.
  std::int64_t count_ = 0;
};

}  // namespace hpsweep
