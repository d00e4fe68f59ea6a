#pragma once

#include <string>

#include "sweep/history/history.hpp"

// Where people find what a trial has left. Each text is empty if there is nothing.
namespace hpsweep {

// The checkpoint of its score, and whether a purge has taken that.
std::string weights_text(const Config& config, const TrialRecord& trial);
// Its directory, if its code has written there.
std::string own_files_text(const Config& config, const TrialRecord& trial);

}  // namespace hpsweep
