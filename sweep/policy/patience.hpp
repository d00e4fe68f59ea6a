#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "sweep/history/history.hpp"

namespace hpsweep {

// Counts the configurations since the last one that improved on all before it, for stop.patience.
// Each group has its own count.
class Patience {
 public:
  Patience(const Config& config, const History& history) : config_(config), history_(history) {}

  // Each record, once the history has taken it.
  void observe(const Record& record);
  // It comes back if a trial that still runs turns out to be better.
  [[nodiscard]] bool is_lost() const { return is_lost_; }
  // The groups that have stopped improving, by the history's numbers.
  [[nodiscard]] const std::set<int>& stagnant() const { return stagnant_; }

 private:
  void set_count(int group, std::int64_t count);
  void take(const TrialRecord& trial);
  static bool improves(std::vector<Losses>& front, const Losses& losses);

  const Config& config_;
  const History& history_;
  // By group, from its first result on. With one metric, a front is the best result.
  std::map<int, std::vector<Losses>> fronts_;
  std::set<TrialId> counted_;  // Configurations.
  std::map<int, std::int64_t> counts_;
  std::set<int> stagnant_;
  bool is_lost_ = false;
};

}  // namespace hpsweep
