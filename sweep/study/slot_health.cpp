#include "sweep/study/slot_health.hpp"

#include <algorithm>

namespace hpsweep {

std::optional<int> SlotHealth::tested_by(TrialId trial) const {
  for (const int slot : suspects_) {
    if (streaks_.at(slot).test == trial) return slot;
  }
  return std::nullopt;
}

std::optional<SlotHealth::Broken> SlotHealth::worked(int slot, TrialId trial) {
  proven_.insert(slot);
  suspects_.erase(slot);
  streaks_.erase(slot);
  const auto broken = tested_by(trial);
  if (!broken) return std::nullopt;
  suspects_.erase(*broken);
  broken_.insert(*broken);
  return Broken{*broken, std::move(streaks_.extract(*broken).mapped().trials)};
}

bool SlotHealth::failed(int slot, TrialId trial, double now) {
  if (const auto sound = tested_by(trial)) {
    suspects_.erase(*sound);
    streaks_.erase(*sound);
    suspect_after_ *= 2;
    return false;
  }
  Streak& streak = streaks_[slot];
  streak.trials.push_back(trial);
  streak.failed_at = now;
  return streak.trials.size() >= suspect_after_ && suspects_.insert(slot).second;
}

void SlotHealth::suspect_unproven_slots() {
  for (const auto& [slot, streak] : streaks_) {
    if (streak.trials.size() > 1 && !proven_.contains(slot)) suspects_.insert(slot);
  }
}

void SlotHealth::clear_suspects() {
  if (suspects_.empty()) return;
  suspects_.clear();
  streaks_.clear();
  suspect_after_ *= 2;
}

void SlotHealth::forget(int slot) {
  for (std::set<int>* slots : {&proven_, &suspects_, &broken_}) slots->erase(slot);
  streaks_.erase(slot);
}

bool SlotHealth::takes_work(int slot, double now) const {
  if (broken_.contains(slot)) return false;
  return !suspects_.contains(slot) || now >= streaks_.at(slot).failed_at + longest_wait_seconds;
}

bool SlotHealth::can_test(int slot) const {
  return proven_.contains(slot) && !streaks_.contains(slot) && !broken_.contains(slot);
}

bool SlotHealth::has_test() const {
  return std::ranges::any_of(suspects_, [&](int slot) { return !streaks_.at(slot).test; }) &&
         std::ranges::any_of(proven_, [&](int slot) { return can_test(slot); });
}

std::optional<TrialId> SlotHealth::take_test(int slot) {
  for (const int suspect : suspects_) {
    Streak& streak = streaks_.at(suspect);
    if (!streak.test && can_test(slot)) return streak.test = streak.trials.back();
  }
  return std::nullopt;
}

}  // namespace hpsweep
