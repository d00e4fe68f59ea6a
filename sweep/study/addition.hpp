#pragma once

#include "sweep/history/history.hpp"

namespace hpsweep {

// What `hpsweep add` asks of a sweep: the point of the NAME=VALUE words, or with none, more trials.
// Exits 2 if the sweep could not run them. The request has no name yet.
Added plan_addition(const Config& config, const History& history,
                    const std::vector<std::string>& assignments, std::int64_t trials);

// The first trial with a report that meets stop.sweep. Once there is one, no further trial runs.
std::optional<TrialId> trial_that_met_goal(const Config& config, const History& history);

}  // namespace hpsweep
