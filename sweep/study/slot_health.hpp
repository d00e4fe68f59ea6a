#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "sweep/history/records.hpp"

namespace hpsweep {

// Tells a broken slot from a run of bad configurations. A slot on which several trials in a row
// fail before their first report rests, while a slot that is known to work tries the last of them
// again. If it trains there, the fault was the first slot's.
class SlotHealth {
 public:
  struct Broken {
    int slot = 0;
    std::vector<TrialId> victims;  // The trials that failed on it.
  };

  // A trial has reported on this slot.
  std::optional<Broken> worked(int slot, TrialId trial);
  // A trial has failed on this slot before any report. Returns whether the slot now rests.
  bool failed(int slot, TrialId trial, double now);

  [[nodiscard]] bool rests(int slot, double now) const;
  // A failed trial for this slot to try again.
  std::optional<TrialId> take_test(int slot);
  // For when no slot is left that could try them.
  void acquit_all();

 private:
  struct Streak {
    std::vector<TrialId> trials;
    double rests_until = 0;
    std::optional<TrialId> test;
  };

  std::optional<int> tested_by(TrialId trial) const;

  std::set<int> proven_, suspects_;
  std::map<int, Streak> streaks_;
  std::size_t patience_ = 3;  // Doubles with each false alarm, so those stay few.
};

}  // namespace hpsweep
