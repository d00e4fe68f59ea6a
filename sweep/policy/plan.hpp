#pragma once

#include <optional>
#include <vector>

#include "sweep/history/records.hpp"

namespace hpsweep {

struct NewTrial {
  TrialId trial = 0, configuration = 0;
  std::optional<int> repeat;  // If sweep.repeats is set.
  Params params;
};

// What the policy wants done. The study does it in the order of these fields. A new trial is
// `create` and `run`, a promotion is `promote` and `run`, and PBT's exploit is `pause` and `copy`.
struct Plan {
  std::vector<TrialId> stop;  // Paused trials that are never to go on.
  // But for a result, the trials of `stop` may go on under a later config.
  enum class Cause { result, budget, settings } stops_for = Cause::result;
  std::optional<NewTrial> create;  // Without `run`, it waits for a later slot.
  std::optional<TrialId> pause;    // The trial that has just reported gives up its slot.
  std::optional<Copied> copy;      // A trial takes other weights or parameters.
  std::optional<TrialId> promote;  // Without `run`, it waits for a slot of its size.
  std::optional<TrialId> run;      // It gets the free slot.
  bool wants_weights = false;      // Of the trial that has just reported, for others to copy.

  [[nodiscard]] bool empty() const {
    return stop.empty() && !create && !pause && !copy && !promote && !run && !wants_weights;
  }
};

}  // namespace hpsweep
