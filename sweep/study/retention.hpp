#pragma once

#include <set>
#include <tuple>

#include "sweep/history/history.hpp"

namespace hpsweep {

// Which checkpoints are worth writing, and which are still needed. An unfinished trial needs its
// latest one, and with score = "best" its best one too. Ended trials compete for `keep` places.
class Retention {
 public:
  Retention(const History& history, std::int64_t keep) : history_(history), keep_(keep) {}

  // Whether the trial would get a place if it ended with the score it has.
  [[nodiscard]] bool would_keep(const TrialRecord& trial) const;

  // The trial's files that nothing needs any more.
  [[nodiscard]] std::vector<std::string> unneeded(const TrialRecord& trial) const;

  // Call when a trial has ended with a checkpoint, and before it is reopened.
  // With repeats, `merit` is its configuration's mean, and else its own score.
  void enter(const TrialRecord& trial, std::optional<double> merit);
  void withdraw(TrialId trial);
  // Takes its place from the worst trial, if more are entered than are kept.
  std::optional<TrialId> evict();

 private:
  // Lower is better. Trials without the weights of their score, and then failed ones, only fill
  // places that are left over: a long run that fails can then be retried from where it was.
  using Standing = std::tuple<int, double, double, TrialId>;

  [[nodiscard]] double loss(std::optional<double> score) const;

  const History& history_;
  std::int64_t keep_;
  std::set<Standing> places_;
  std::unordered_map<TrialId, Standing> entered_;
};

}  // namespace hpsweep
