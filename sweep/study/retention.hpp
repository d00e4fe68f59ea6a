#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "sweep/history/history.hpp"
#include "sweep/study/contest.hpp"

namespace hpsweep {

// Which of one group's trials that have completed or stopped keep their weights. The rank of a
// trial that was cut short falls if a later trial beats it (see fair_order.hpp), and deleted
// weights cannot come back. So until the sweep is done, such a trial takes no place from one that
// ran its course.
class Retention {
 public:
  Retention(const History& history, const Config& config)
      : history_(history), config_(config), whole_(config), cut_short_(config) {}

  // Whether the trial could get a place if it ended with the score it has, or is about to return.
  [[nodiscard]] bool would_keep(const TrialRecord& trial) const;

  // Call when a trial has ended with a checkpoint, with the merit of its configuration.
  void enter(const TrialRecord& trial, const Merit& configuration);
  // The ranking is final.
  void settle(int group);
  // Takes its place from a trial that can no longer be among the best.
  std::optional<TrialId> evict();

 private:
  [[nodiscard]] bool may_stand_ahead(const TrialRecord& rival, const TrialRecord& trial) const;
  [[nodiscard]] bool stays_ahead(TrialId other, const TrialRecord& trial) const;
  [[nodiscard]] std::int64_t count_ahead(const TrialRecord& trial) const;
  [[nodiscard]] std::vector<Contest::Entry> overtaken_by(const TrialRecord& trial,
                                                         const Contest::Entry& entry) const;
  [[nodiscard]] bool is_out(std::int64_t ahead) const;

  const History& history_;
  const Config& config_;
  Contest whole_, cut_short_;
  std::map<TrialId, std::int64_t> ahead_;  // For those cut short: how many will stay ahead of each.
};

}  // namespace hpsweep
