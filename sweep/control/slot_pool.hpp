#pragma once

#include <list>
#include <map>
#include <vector>

namespace hpsweep {

// A run ends for the coordinator when it learns why, and for the ranks when all have left it. The
// two come in either order, and the slot is idle after both.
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

// How one job's ranks share its GPUs.
struct GpuSharing {
  std::vector<int> gpu_of_rank;  // Numbered from 0. It is empty unless ranks get shares of a GPU.
  double least_share = 1;
};

// The slots of one job, and which of them are free. Slots of different sizes overlap, so an idle
// slot is free only if no other has or holds any of its ranks, and their GPUs have room. The pool
// knows nothing of trials or of time.
class SlotPool {
 public:
  // `slots` holds each slot's ranks, and `ranks` counts the job's ranks, also those of no slot.
  SlotPool(int first_number, const std::vector<std::vector<int>>& slots, int ranks,
           const GpuSharing& sharing = {});
  SlotPool(const SlotPool&) = delete;
  SlotPool& operator=(const SlotPool&) = delete;

  void occupy(const Slot& slot, double gpu_share = 0);
  // The two halves of a run's end. The second one to come frees the slot.
  void run_ended(const Slot& slot);
  void ranks_left(const Slot& slot);
  void mark_stuck(const Slot& slot) { enter(slot, SlotState::stuck); }
  // The slot must not train. Ranks that have not left it stay taken until they have returned.
  void close(const Slot& slot) { enter(slot, SlotState::closed); }
  void take_rank(int rank, const Slot& closed);
  void rank_returned(int rank);
  // Closes all its slots, each once it is idle.
  void lose_rank(int rank);

  // Keeps other slots from the ranks of this one as they come free, and from that share of their
  // GPUs. The slot may be at work itself.
  void hold(const Slot& slot, double gpu_share) { change_hold(slot, gpu_share, true); }
  void unhold(const Slot& slot, double gpu_share) { change_hold(slot, gpu_share, false); }
  // How many of its ranks keep a run with that share from starting now, whatever is held.
  [[nodiscard]] int count_busy(const Slot& slot, double gpu_share) const;
  // Whether no rank of it is held or hangs, and no other hold needs the room on their GPUs.
  [[nodiscard]] bool can_hold(const Slot& slot, double gpu_share) const;

  [[nodiscard]] const std::vector<Slot>& all() const { return slots_; }
  // Those of which a slot is not closed, rising.
  [[nodiscard]] std::vector<int> sizes() const;
  // With room for the least share. The longest free comes first. Occupying a slot leaves the
  // iterators to the others of its size valid, unless they overlap it.
  [[nodiscard]] const std::list<const Slot*>& free(int size) const;
  [[nodiscard]] int free_ranks() const { return free_ranks_; }
  // For a slot that is free.
  [[nodiscard]] bool has_room(const Slot& slot, double gpu_share) const;
  [[nodiscard]] bool is_free(const Slot& slot) const { return obstacles_[index_of(slot)] == 0; }
  // How many ranks' worth of the job a run takes. A large share keeps other ranks from its GPUs.
  [[nodiscard]] double ranks_taken_by(const Slot& slot, double gpu_share) const;
  [[nodiscard]] bool shares_gpus() const { return !gpus_.empty(); }
  [[nodiscard]] bool overlaps_another(const Slot& slot) const;
  [[nodiscard]] int training() const { return training_; }

  [[nodiscard]] int index_of(const Slot& slot) const { return slot.number - first_number_; }
  // Null if the job has no such slot.
  [[nodiscard]] const Slot* with_number(int number) const;
  // The one that the rank has last been given, or else its first. Null if it has none.
  [[nodiscard]] const Slot* with_rank(int rank) const { return ranks_.at(rank).latest; }
  [[nodiscard]] const std::vector<const Slot*>& all_with_rank(int rank) const {
    return ranks_.at(rank).slots;
  }

 private:
  struct Rank {
    std::vector<const Slot*> slots;
    const Slot* latest = nullptr;
    int gpu = -1;
    double gpu_share = 0;  // While it is taken.
    bool is_taken = false, is_held = false, is_lost = false;
    bool is_free = true;  // As its slots have counted it.
  };
  struct Gpu {
    std::vector<int> ranks;
    double taken = 0, held = 0;
  };
  struct Size {
    std::list<const Slot*> free;
    int open = 0;
  };

  [[nodiscard]] double part_of_gpu(const Rank& rank, double gpu_share) const;
  [[nodiscard]] bool fits_beside(const Rank& rank, double gpu_share, double others) const;
  void enter(const Slot& slot, SlotState next);
  void set_taken(int rank, bool is_taken, double gpu_share = 0);
  void change_hold(const Slot& slot, double gpu_share, bool holds);
  void count_again(int rank);
  void count_obstacle(const Slot& slot, int change);

  int first_number_;
  double least_share_;
  std::vector<Slot> slots_;
  std::vector<Rank> ranks_;
  std::vector<Gpu> gpus_;
  std::map<int, Size> sizes_;
  // These two are by index into slots_. A slot's obstacles are its ranks that are not free, and its
  // being closed.
  std::vector<int> obstacles_;
  std::vector<std::list<const Slot*>::iterator> place_in_free_;
  int training_ = 0, free_ranks_ = 0;
};

}  // namespace hpsweep
