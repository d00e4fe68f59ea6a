#pragma once

#include "sweep/analysis/importance.hpp"
#include "sweep/history/history.hpp"

// Texts for people about a sweep, shared by the console, `check` and `status`.
namespace hpsweep {

// A table, a line for each row.
std::string aligned(const std::vector<std::vector<std::string>>& rows);
// Five significant digits.
std::string short_number(double number);
std::string short_value(const Value& value);

// For a column whose heading has the unit. A whole number keeps all its digits.
std::string progress_number(double amount);

// "the highest accuracy and the lowest latency, with memory_mb <= 8000".
std::string goal_text(const Objective& objective);

// "accuracy 0.91, latency 12", or empty if the trial has no score.
std::string scores_text(const History& history, const TrialRecord& trial);

// "what the trial gave as its result", or "the mean of 20 reports". Empty if the score is neither.
std::string score_origin(const Objective& objective, const TrialRecord& trial);

// "lr=0.001 batch_size=32": those that are searched.
std::string searched_params_text(const Space& space, const Params& params);

// "5 completed, 19 stopped".
std::string counts_text(const History& history);

// "GPUs: busy for 12% of the trials' time, ...", as a whole line. Empty if none was sampled.
std::string gpu_text(const History& history);

// These three are whole lines, or empty. With several metrics the best trials are the Pareto front.
std::string best_trials_text(const Config& config, const History& history);
std::string winner_text(const Config& config, const History& history);
std::string failures_text(const History& history);
// The advice of next_steps(), with its commands.
std::string next_steps_text(const Config& config, const History& history,
                            const std::vector<ParameterImportance>& importances);
// Whether `hpsweep replay --top` has been run on that sweep.
bool has_top_replay(const std::filesystem::path& directory);
// Says how much of the paused trials' training a resume will repeat, if any.
std::string repeated_epochs_text(const Config& config, const History& history);
// Names the trials that wait for a job of another size, and those whose ranks have changed.
std::string ranks_text(const Config& config, const History& history);

struct FailureGroup {
  std::string cause;  // That of its first trial.
  std::vector<TrialId> trials;
};
// Causes that differ only in their numbers and their rank are one. The largest group comes first.
std::vector<FailureGroup> group_failures(const History& history);

}  // namespace hpsweep
