#pragma once

#include "sweep/history/history.hpp"

namespace hpsweep {

// A stretch of the training that led to a trial's weights.
struct Stage {
  TrialId trial = 0;
  int first_epoch = 1, last_epoch = 0;  // As that trial counted them.
  Params params;
};
// From the root ancestor on. Without PBT it is one stage.
std::vector<Stage> lineage(const History& history, TrialId trial);

// The text of a config that trains the trial again, in `directory`. The overrides, which the caller
// applies, are needed here since another sweep.seed is to give the trial another seed.
std::string replay_config(const History& history, TrialId trial,
                          const std::filesystem::path& directory,
                          const std::vector<std::string>& overrides = {});

// A trial of each of the best configurations that have ended, the best first. Exits 2 if there is
// none, or if PBT has changed the parameters of one.
std::vector<TrialId> top_trials(const History& history, int repeats, std::size_t most);

// As replay_config(), but it trains each of these trials' parameters with `repeats` new seeds.
std::string top_replay_config(const History& history, const std::vector<TrialId>& trials,
                              int repeats, const std::filesystem::path& directory,
                              const std::vector<std::string>& overrides = {});

}  // namespace hpsweep
