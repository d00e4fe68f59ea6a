#pragma once

#include "core/base/invariant.hpp"
#include "sweep/protocol/messages.hpp"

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

// For a trial that the user stops to reach its next report, where it can keep its weights.
constexpr double seconds_to_stop = 10;

// One stretch of one trial on one slot. Times are by the awake clock.
struct Run {
  RunId id = 0;
  TrialId trial = 0;
  std::optional<Checkpoint> resumed_from;
  double began = 0, times_out_at = INFINITY;
  double answered_at = 0;  // Until then its ranks may have been waiting for the coordinator.
  bool is_ending = false;  // By the latest answer.
  double stop_by = INFINITY, pause_by = INFINITY;  // If it has not got there by itself.
  double stuck_at = INFINITY;
  double epoch_seconds = 0, shortest_epoch_seconds = 0;  // Of its recent epochs.
  bool warned_of_silence = false, pause_delayed = false;
  bool at_baseline = false;  // Its one report so far may be of the model before its loop.
  bool yields = false;       // The scheduler has paused its trial, and there is time for another.
  bool adopted = false;      // And has not reported since, so `yields` is not known.
  bool broke_slot = false;   // So the slot closes when the run ends.
  int saves_to_skip = 0;     // That the last leader journalled, and the job will send again.
};

struct JobState;

class Slot {
 public:
  Slot(JobState& owner, int in_sweep, std::vector<int> members)
      : job(owner), number(in_sweep), ranks(std::move(members)) {}

  [[nodiscard]] SlotState state() const { return state_; }
  // Whether the study has its trial as running.
  [[nodiscard]] bool trains() const {
    return state_ == SlotState::running || state_ == SlotState::awaiting_cause;
  }
  void enter(SlotState next) {
    invariant(may_follow(state_, next), "a slot takes only the transitions that it has");
    state_ = next;
  }

  JobState& job;
  int number;              // Among the slots of all jobs.
  std::vector<int> ranks;  // Within its job.
  Run run;                 // The latest.

 private:
  SlotState state_ = SlotState::idle;
};

}  // namespace hpsweep
