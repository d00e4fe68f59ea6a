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
// Where each winner's weights and files are.
std::string group_files_text(const Config& config, const History& history);

}  // namespace hpsweep
