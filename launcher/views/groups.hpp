#pragma once

#include <string>
#include <vector>

#include "sweep/history/repeats.hpp"

// The groups of sweep.group_by, for people.
namespace hpsweep {

// "width=256 depth=4".
std::string group_label(const Params& values);

// A table of the groups' winners.
std::string groups_text(const Config& config, const History& history);
// The checkpoint's path, and whether a purge has taken it.
std::string weights_text(const Config& config, const Checkpoint& checkpoint);
// Where each winner's weights are.
std::string group_checkpoints_text(const Config& config, const History& history);

}  // namespace hpsweep
