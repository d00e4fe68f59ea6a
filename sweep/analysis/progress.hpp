#pragma once

#include "sweep/history/history.hpp"

// How a sweep got to its scores.
namespace hpsweep {

// The epochs at which many trials ended, in rising order: under ASHA, the rungs and the last epoch.
// A trial's value at one of them can be compared with the others' there. Empty if no trial was
// stopped early.
std::vector<int> comparable_epochs(const History& history, std::size_t most);

// A trial, or with repeats a configuration's mean, that beat all those that had ended before it.
struct Improvement {
  double time = 0;
  std::int64_t trials = 0;   // That had ended by then.
  double trial_seconds = 0;  // That those trials had trained for.
  double score = 0;
};
// `ends` has the time at which each trial ended, or was last seen.
std::vector<Improvement> improvements(const History& history, int repeats,
                                      const std::vector<double>& ends);

}  // namespace hpsweep
