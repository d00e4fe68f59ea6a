#pragma once

#include "sweep/history/history.hpp"

// The finding `code-changed`. Each function gives nothing if the config ignores it.
namespace hpsweep {

// At a launch: whether trials with results have run other code than the config's.
std::optional<Found> find_code_change(const Config& config, const History& history);

// While training: `trial` runs other code than the launch began with.
std::optional<Found> find_code_edit(const Config& config, TrialId trial,
                                    const CodeVersion& version);

}  // namespace hpsweep
