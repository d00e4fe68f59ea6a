#pragma once

#include "sweep/history/history.hpp"

namespace hpsweep {

// The finding `code-changed`, if trials with results have run other code than the config's, and the
// config does not ignore that.
std::optional<Found> find_code_change(const Config& config, const History& history);

}  // namespace hpsweep
