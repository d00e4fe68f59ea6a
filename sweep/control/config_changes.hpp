#pragma once

#include "sweep/history/history.hpp"

namespace hpsweep {

// Refuses to resume a sweep with a config that would make its old and new trials incomparable. The
// metrics, modes and constraints may still change while one of them names a metric that no trial
// has reported, as it is then likely to be misspelt. Returns the changes that need
// --accept-changes, if the config has that flag and they are meaningful.
std::vector<std::string> check_config_changes(const Config& config, const History& history);

}  // namespace hpsweep
