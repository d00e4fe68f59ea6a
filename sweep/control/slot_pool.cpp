#include "sweep/control/slot_pool.hpp"

#include "core/base/invariant.hpp"

namespace hpsweep {
namespace {

constexpr bool may_follow(SlotState from, SlotState to) {
  using enum SlotState;
  switch (to) {
    case idle: return from == awaiting_cause || from == awaiting_release || from == stuck;
    case running: return from == idle;
    case awaiting_cause:
    case awaiting_release: return from == running;
    case stuck: return from == awaiting_release;
    case closed: return from != running && from != awaiting_cause;
  }
  return false;
}

}  // namespace

SlotPool::SlotPool(int first_number, const std::vector<std::vector<int>>& slots, int ranks)
    : first_number_(first_number), slot_of_rank_(ranks, nullptr) {
  for (const std::vector<int>& members : slots) slots_.push_back({first_number++, members});
  for (const Slot& slot : slots_) {
    for (const int rank : slot.ranks) slot_of_rank_.at(rank) = &slot;
    place_in_idle_.push_back(idle_.insert(idle_.end(), &slot));
  }
}

void SlotPool::occupy(const Slot& slot) { enter(slot, SlotState::running); }

void SlotPool::run_ended(const Slot& slot) {
  invariant(slot.trains(), "a run ends once");
  enter(slot, slot.state == SlotState::running ? SlotState::awaiting_release : SlotState::idle);
}

void SlotPool::ranks_left(const Slot& slot) {
  invariant(slot.state != SlotState::awaiting_cause, "the ranks leave a run once");
  enter(slot, slot.state == SlotState::running ? SlotState::awaiting_cause : SlotState::idle);
}

const Slot* SlotPool::with_number(int number) const {
  const int index = number - first_number_;
  return index >= 0 && index < std::ssize(slots_) ? &slots_[index] : nullptr;
}

void SlotPool::enter(const Slot& slot, SlotState next) {
  invariant(may_follow(slot.state, next), "a slot takes only the transitions that it has");
  const int index = slot.number - first_number_;
  if (slot.state == SlotState::idle) idle_.erase(place_in_idle_.at(index));
  if (slot.trains()) --training_;
  slots_.at(index).state = next;
  if (slot.trains()) ++training_;
  if (next == SlotState::idle) place_in_idle_[index] = idle_.insert(idle_.end(), &slot);
}

}  // namespace hpsweep
