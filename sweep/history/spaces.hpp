#pragma once

#include "sweep/history/history.hpp"

// A sweep's space, where it is more than its config's [params].
namespace hpsweep {

// What is searched now: [params], and what else an Optuna objective has asked for.
Space space_in_force(const Config& config, const History& history);

// For the tables and the report. Its space also has the values and the parameters of the trials
// that ran before a change. Costs O(trials).
Config config_for_views(Config config, const History& history);

}  // namespace hpsweep
