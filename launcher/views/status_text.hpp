#pragma once

#include "launcher/store/status.hpp"

namespace hpsweep {

struct Terminal {
  std::optional<std::size_t> width;
  bool colour = false;

  // What standard output is, and COLUMNS and NO_COLOR say.
  static Terminal current();
};

// "running as process 12 on n1, in job 45".
std::string state_text(const SweepStatus& status);
// A line for each.
std::string queued_text(const std::vector<slurm::ListedJob>& jobs);

std::string status_text(const SweepStatus& status, const Terminal& terminal);

}  // namespace hpsweep
