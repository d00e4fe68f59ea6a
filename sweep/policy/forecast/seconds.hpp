#pragma once

#include <vector>

#include "sweep/config/space.hpp"

namespace hpsweep {

// The times of shorter trials are mostly overhead and noise.
inline constexpr double shortest_timed_seconds = 0.2;

// How many seconds a trial is expected to take with each of the candidates' parameters, given the
// `seconds` of other `trials`. Empty if those are too few, or too short to mean much.
std::vector<double> regress_seconds(std::vector<const Params*> trials,
                                    const std::vector<double>& seconds,
                                    const std::vector<const Params*>& candidates);

}  // namespace hpsweep
