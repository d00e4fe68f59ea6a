#pragma once

#include <map>

#include "sweep/history/history.hpp"

namespace hpsweep {

// Which checkpoints are worth writing, and which are still needed. An unfinished trial needs its
// latest one, and with score = "best" its best one too. Ended trials compete for `keep` places.
class Retention {
 public:
  Retention(const History& history, const Config& config);

  // Whether the trial could get a place if it ended with the score it has.
  [[nodiscard]] bool would_keep(const TrialRecord& trial) const;

  // The trial's files that nothing needs any more.
  [[nodiscard]] std::vector<std::string> unneeded(const TrialRecord& trial) const;

  // Call when a trial has ended with a checkpoint, and before it is reopened.
  // With repeats, `merit` is of its configuration's means, and else of its own scores.
  void enter(const TrialRecord& trial, Losses merit);
  void withdraw(TrialId trial);
  // Takes its place from the worst trial, if more are entered than are kept.
  std::optional<TrialId> evict();

 private:
  // Those after the first only fill places that are left over. A long run that has failed can then
  // be retried from where it was.
  enum class Tier { scored, lacks_folds, lacks_scored_weights, failed };
  // Less is better.
  struct Standing {
    Tier tier = Tier::scored;
    Losses merit;
    TrialId configuration = 0;  // Breaks a tie between means as winner() does.
    Losses own;
    TrialId trial = 0;

    auto operator<=>(const Standing&) const = default;
  };

  // Adds `change` to the count of each entry that the standing dominates, and returns how many
  // entries dominate it.
  int count_dominance(const Standing& standing, int change);
  [[nodiscard]] std::optional<TrialId> least_wanted() const;

  const History& history_;
  std::int64_t keep_;
  bool keep_front_;
  bool by_dominance_;                   // There are several metrics, and not all trials are kept.
  std::map<Standing, int> dominators_;  // How many other entries dominate each.
  std::unordered_map<TrialId, Standing> entered_;
};

// Whether the trial is to take over a donor's weights, but has not saved those of its own score.
bool copy_would_lose_score(const History& history, const TrialRecord& trial);

}  // namespace hpsweep
