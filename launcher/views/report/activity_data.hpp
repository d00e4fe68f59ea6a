#pragma once

#include "launcher/views/json_values.hpp"
#include "launcher/views/report/timeline.hpp"

namespace hpsweep {

// The jobs, the slots and the GPUs over time, for a page of `sweeps` sweeps.
Json activity_data(const History& history, const Timeline& timeline, std::size_t sweeps);

}  // namespace hpsweep
