#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>

#include "sweep/history/history.hpp"

namespace hpsweep {

// The contest of the trials that have completed or stopped for checkpoint.keep places.
class Retention {
 public:
  Retention(const History& history, const Config& config);

  // Whether the trial could get a place if it ended with the score it has.
  [[nodiscard]] bool would_keep(const TrialRecord& trial) const;

  // Call when a trial has ended with a checkpoint, with the merit of its configuration.
  void enter(const TrialRecord& trial, const Merit& configuration);
  // Takes its place from the worst trial, if more are entered than are kept.
  std::optional<TrialId> evict();

 private:
  // Less is better.
  struct Entry {
    bool lacks_scored_weights = false;  // So it only fills a place that is left over.
    Merit merit;

    // Whether it has a score to be compared by, and the weights that earned it.
    [[nodiscard]] bool is_whole() const { return !lacks_scored_weights && !merit.lacks_folds; }
    auto operator<=>(const Entry&) const = default;
  };

  void withdraw(TrialId trial);
  // Adds `change` to the count of each entry that the given one dominates, and returns how many
  // entries dominate it.
  int count_dominance(const Entry& entry, int change);
  [[nodiscard]] std::optional<TrialId> least_wanted() const;

  const History& history_;
  std::int64_t keep_;
  bool keep_front_;
  bool by_dominance_;                // There are several metrics, and not all trials are kept.
  std::map<Entry, int> dominators_;  // How many other entries dominate each.
  std::unordered_map<TrialId, Entry> entered_;
};

}  // namespace hpsweep
