#include "sweep/study/slot_health.hpp"

namespace hpsweep {
namespace {

// The other slots may be busy for hours, and the suspect may be sound.
constexpr double longest_rest_seconds = 600;

}  // namespace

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
  return Broken{*broken, std::move(streaks_.extract(*broken).mapped().trials)};
}

bool SlotHealth::failed(int slot, TrialId trial, double now) {
  if (const auto sound = tested_by(trial)) {
    suspects_.erase(*sound);
    streaks_.erase(*sound);
    patience_ *= 2;
    return false;
  }
  Streak& streak = streaks_[slot];
  streak.trials.push_back(trial);
  if (streak.trials.size() < patience_) return false;
  streak.rests_until = now + longest_rest_seconds;
  return suspects_.insert(slot).second;
}

bool SlotHealth::rests(int slot, double now) const {
  return suspects_.contains(slot) && now < streaks_.at(slot).rests_until;
}

std::optional<TrialId> SlotHealth::take_test(int slot) {
  if (!proven_.contains(slot) || streaks_.contains(slot)) return std::nullopt;
  for (const int suspect : suspects_) {
    Streak& streak = streaks_.at(suspect);
    if (!streak.test) return streak.test = streak.trials.back();
  }
  return std::nullopt;
}

void SlotHealth::acquit_all() {
  suspects_.clear();
  streaks_.clear();
  patience_ *= 2;
}

}  // namespace hpsweep
