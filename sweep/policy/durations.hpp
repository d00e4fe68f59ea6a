#pragma once

#include <vector>

#include "sweep/history/history.hpp"

namespace hpsweep {

// How many seconds a trial is expected to take with each of these parameters, by a regression on
// the latest trials. Empty if those are too few, or too short for their times to mean much.
std::vector<double> predict_durations(const Config& config, const History& history,
                                      const std::vector<const Params*>& candidates);

}  // namespace hpsweep
