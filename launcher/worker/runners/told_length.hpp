#pragma once

#include "launcher/worker/run/trial_run.hpp"

namespace hpsweep {

// Which of its limits a command or a plugin knows. Code that knows a limit ends there by itself.
struct ToldLength {
  bool epochs = false, progress = false;

  // Of a command: from the placeholders in its arguments, its wrapper and its variables.
  static ToldLength of(const Entry& entry);
  // Whether the code knows some limit, and each one that the run has reached.
  [[nodiscard]] bool covers(const TrialRun& run) const;
  [[nodiscard]] Place place(const TrialRun& run) const {
    return covers(run) ? Place::in_own_length : Place::unknown;
  }
};

}  // namespace hpsweep
