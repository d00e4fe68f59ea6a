#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>

#include "sweep/history/history.hpp"

namespace hpsweep {

// Trials that compete for checkpoint.keep places by merits that will not change.
class Contest {
 public:
  // Less is better.
  struct Entry {
    bool only_fills_in = false;  // It gets a place only if one is left over.
    Merit merit;

    // Whether it has a score to be compared by, and the weights that earned it.
    [[nodiscard]] bool is_whole() const {
      return !only_fills_in && !merit.lacks_folds && merit.lost_repeats == 0 &&
             !merit.lacks_repeats;
    }
    auto operator<=>(const Entry&) const = default;
  };

  explicit Contest(const Config& config);

  [[nodiscard]] bool would_keep(const Entry& entry) const;
  void enter(const Entry& entry);
  void withdraw(TrialId trial);
  // Takes its place from the worst trial, if more are entered than are kept.
  std::optional<TrialId> evict();

  [[nodiscard]] const std::unordered_map<TrialId, Entry>& entries() const { return entered_; }
  [[nodiscard]] std::int64_t size() const { return std::ssize(entered_); }

 private:
  // Adds `change` to the count of each entry that the given one dominates, and returns how many
  // entries dominate it.
  int count_dominance(const Entry& entry, int change);
  [[nodiscard]] std::optional<TrialId> least_wanted() const;

  std::int64_t keep_;
  bool keep_front_;
  bool by_dominance_;                // There are several metrics, and not all trials are kept.
  std::map<Entry, int> dominators_;  // How many other entries dominate each.
  std::unordered_map<TrialId, Entry> entered_;
};

}  // namespace hpsweep
