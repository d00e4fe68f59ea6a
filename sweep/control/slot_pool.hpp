#pragma once

#include <list>
#include <vector>

namespace hpsweep {

// A run ends for the coordinator when it learns why, and for the ranks when all have left it. The
// two come in either order, and the slot is free after both.
enum class SlotState {
  idle,
  running,
  awaiting_cause,    // The ranks have left the run.
  awaiting_release,  // The run has ended.
  stuck,             // The ranks have not left it in time. The slot serves again if they do.
  closed             // For the rest of the job.
};

// Only its SlotPool can change it.
struct Slot {
  int number = 0;          // Among the slots of all jobs.
  std::vector<int> ranks;  // Within its job. The trial's rank 0 is the first.
  SlotState state = SlotState::idle;

  [[nodiscard]] int size() const { return static_cast<int>(ranks.size()); }
  // Whether the study has the slot's trial as running.
  [[nodiscard]] bool trains() const {
    return state == SlotState::running || state == SlotState::awaiting_cause;
  }
};

// The slots of one job, and which of them are free. It knows nothing of trials or of time.
class SlotPool {
 public:
  // `slots` holds each slot's ranks, and `ranks` counts the job's ranks, also those of no slot.
  SlotPool(int first_number, const std::vector<std::vector<int>>& slots, int ranks);
  SlotPool(const SlotPool&) = delete;
  SlotPool& operator=(const SlotPool&) = delete;

  void occupy(const Slot& slot);
  // The two halves of a run's end. The second one to come frees the slot.
  void run_ended(const Slot& slot);
  void ranks_left(const Slot& slot);
  void mark_stuck(const Slot& slot) { enter(slot, SlotState::stuck); }
  // The slot must not train.
  void close(const Slot& slot) { enter(slot, SlotState::closed); }

  [[nodiscard]] const std::vector<Slot>& all() const { return slots_; }
  // The longest idle comes first. Occupying a slot leaves the iterators to the others valid.
  [[nodiscard]] const std::list<const Slot*>& idle() const { return idle_; }
  [[nodiscard]] int training() const { return training_; }
  // Both are null if the job has no such slot.
  [[nodiscard]] const Slot* with_number(int number) const;
  [[nodiscard]] const Slot* with_rank(int rank) const { return slot_of_rank_.at(rank); }

 private:
  void enter(const Slot& slot, SlotState next);

  int first_number_;
  std::vector<Slot> slots_;
  std::vector<const Slot*> slot_of_rank_;
  std::list<const Slot*> idle_;
  std::vector<std::list<const Slot*>::iterator> place_in_idle_;  // By index into slots_.
  int training_ = 0;
};

}  // namespace hpsweep
