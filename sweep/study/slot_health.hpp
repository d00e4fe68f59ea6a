#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "sweep/history/records.hpp"

namespace hpsweep {

// Tells a broken slot from a run of bad configurations. A slot on which several trials in a row
// fail before their first report is suspect. It gets no work while a slot that is known to work
// tries the last of those trials again. If the trial trains there, the suspect slot is broken.
class SlotHealth {
 public:
  // The other slots may be busy for hours, and the suspect slot may be sound.
  static constexpr double longest_wait_seconds = 600;

  struct Broken {
    int slot = 0;
    std::vector<TrialId> victims;  // The trials that failed on it.
  };

  // A trial has reported on this slot.
  std::optional<Broken> worked(int slot, TrialId trial);
  // A trial has failed on this slot before any report. Returns whether the slot is now suspect.
  bool failed(int slot, TrialId trial, double now);
  // For the end of the sweep, when no further failure can make a slot suspect.
  void suspect_unproven_slots();
  // For when no slot is left that could try their trials.
  void clear_suspects();
  // Its job has left, and its number may go to another slot.
  void forget(int slot);

  [[nodiscard]] bool takes_work(int slot, double now) const;
  [[nodiscard]] bool is_broken(int slot) const { return broken_.contains(slot); }
  // Whether take_test() has a trial for some slot.
  [[nodiscard]] bool has_test() const;
  // A failed trial for this slot to try again.
  std::optional<TrialId> take_test(int slot);

 private:
  struct Streak {
    std::vector<TrialId> trials;
    double failed_at = 0;
    std::optional<TrialId> test;
  };

  [[nodiscard]] std::optional<int> tested_by(TrialId trial) const;
  [[nodiscard]] bool can_test(int slot) const;

  std::set<int> proven_, suspects_, broken_;
  std::map<int, Streak> streaks_;
  std::size_t suspect_after_ = 3;  // Doubles with each false alarm, so that those stay few.
};

}  // namespace hpsweep
