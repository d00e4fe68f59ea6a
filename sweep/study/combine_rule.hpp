#pragma once

#include <optional>

#include "sweep/config/stored.hpp"
#include "sweep/history/history.hpp"

// trial.combine decides what a score means, but only for a trial that has several ranks.
namespace hpsweep {

// "mean" or "first".
const char* combine_rule(const Config& config);

// Nothing if the two configs combine the ranks' reports alike.
std::optional<SettingChange> combine_difference(const Config& before, const Config& now);
// The same, but nothing also if no trial has been scored by the old rule.
std::optional<SettingChange> combine_change(const Config& before, const Config& now,
                                            const History& history);

// Whether the user does as a trial's error has asked: it has failed before its first score because
// trial.combine was not set, and now the key is set and the trial is to be retried.
bool settles_combine(const Config& before, const Config& now, const History& history);

}  // namespace hpsweep
