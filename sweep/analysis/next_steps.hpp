#pragma once

#include "sweep/analysis/command_lines.hpp"
#include "sweep/analysis/importance.hpp"

namespace hpsweep {

// Why a sweep is done before it has had all its trials, and the config key that lets it go on.
struct EarlyEnding {
  std::string cause, key;
};
std::optional<EarlyEnding> early_ending(const Config& config, const History& history);

// Advice for the closing summary and the report.
struct NextStep {
  std::string text;     // Whole sentences: what was seen, and what to do about it.
  std::string command;  // For a shell. Empty if the user has to edit the code or the config.
};

// `config` is as config_for_views() gives it.
// `has_top_replay` says that an earlier `hpsweep replay --top` has left its directory there.
std::vector<NextStep> next_steps(const Config& config, const History& history,
                                 const CommandLines& commands,
                                 const std::vector<ParameterImportance>& importances,
                                 bool has_top_replay);

}  // namespace hpsweep
