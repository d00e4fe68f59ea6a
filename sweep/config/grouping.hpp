#pragma once

#include <string>
#include <vector>

#include "sweep/config/config.hpp"

namespace hpsweep {

// Reads sweep.group_by, and sets config.objective.group_by and config.groups. It goes by the space,
// the trials' sizes and their limit, which must be set.
void read_grouping(Section& sweep, Config& config);

// The values by which a trial with those parameters is grouped.
Params group_values(const std::vector<std::string>& group_by, const Params& params);

}  // namespace hpsweep
