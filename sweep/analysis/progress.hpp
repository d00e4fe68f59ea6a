#pragma once

#include <map>

#include "sweep/history/history.hpp"

// How a sweep got to its scores.
namespace hpsweep {

// Whether a trial's progress is anything but the count of its reports.
bool measures_progress(const History& history);
// Summed over the trials.
double total_progress(const History& history);

// Trials by the progress at which they ended.
using Ends = std::map<double, std::vector<TrialId>>;
// A trial ends at its first report past a rung, so the ends at one rung differ a little. This joins
// them under the least, which all of those trials have reached.
Ends merge_near_ends(const Ends& ends);

// The amounts of progress at which many trials ended, in rising order: under ASHA, the rungs and
// the limit. A trial's value at one of them can be compared with the others' there. Empty if no
// trial was stopped early.
std::vector<double> comparable_progress(const History& history, std::size_t most);

// A trial, or with repeats a configuration's mean, that beat all those that had ended before it.
// A trial that was cut short is none if another beat it at equal progress.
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
