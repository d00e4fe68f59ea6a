#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "hpsweep/dtype.hpp"

namespace hpsweep {

// A point that all the ranks of a trial must reach together.
struct Step {
  enum class Kind { none, all_reduce, broadcast, epoch_end, loop_break, checkpoint, trial_end };

  Kind kind = Kind::none;
  std::uint64_t count = 0;  // Of elements; for the steps of the loop, the epoch.
  DType dtype = DType::uint8;
  int variant = 0;  // The reduction, or the root.
  bool on_gpu = false;

  void fields(auto& visit) { visit(kind, count, dtype, variant, on_gpu); }

  // "all-reduce 412", given that it is the trial's 412th collective, or "the end of epoch 3".
  [[nodiscard]] std::string name(std::uint64_t number) const;
  // The name, and all that must match between ranks.
  [[nodiscard]] std::string description(std::uint64_t number) const;
};

// Where a rank is in its trial's sequence of steps.
struct StepPosition {
  Step latest;
  std::uint64_t steps = 0, collectives = 0;  // Entered so far.
  bool waiting = false;

  void fields(auto& visit) { visit(latest, steps, collectives, waiting); }
};

// Unwinds a rank whose trial has ended for a reason found elsewhere. Never the cause of a failure.
class TrialOver : public std::runtime_error {
 public:
  TrialOver() : std::runtime_error("hpsweep has ended this trial") {}
};

}  // namespace hpsweep
