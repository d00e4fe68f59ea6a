#pragma once

#include "sweep/history/history.hpp"

#include <cmath>

// Sums up the trials of each configuration, and names the winner.
namespace hpsweep {

// Whether each trial is a configuration of its own, and will stay so.
bool has_no_repeats(const History& history, int repeats);

// Every metric as it goes with the trial's score: at the scored epoch, or the mean over the folds.
Metrics scored_metrics(const History& history, const TrialRecord& trial);

struct MeanAndDeviation {
  double mean = NAN, deviation = NAN;  // The sample deviation, which is NaN for one value.
};
MeanAndDeviation mean_and_deviation(const std::vector<double>& values);

struct RepeatSummary {
  TrialId configuration = 0;
  std::vector<TrialId> trials;
  std::vector<TrialId> scored;  // Those that have ended with a score.
  MeanAndDeviation score;
  Metrics other_scores;      // The means of those that every scored trial has.
  int lost = 0;              // Those that have ended without one.
  int cut_off = 0;           // Those that were told to stop, as at the end of the budget.
  bool complete = false;     // All its repeats have ended.
  bool lacks_folds = false;  // Ranking::lacks_folds() holds for one of the scored trials.
};
RepeatSummary summarize_repeats(const History& history, TrialId configuration, int repeats);
Merit merit_of(const History& history, const RepeatSummary& sum);

// In the order of their merits. It leaves out those whose mean is not finite, or whose means
// break a constraint. Costs O(trials).
std::vector<RepeatSummary> best_configurations(const History& history, int repeats,
                                               std::size_t most);

struct Winner {
  TrialId trial = 0;  // With repeats, the best of its configuration that has kept its weights.
  std::optional<double> score;  // With repeats, the mean.
  Params params;                // Those that earned the score.
  std::optional<RepeatSummary> repeats;
};
// The best trial, or the only one if no metric compares them.
std::optional<Winner> winner(const History& history, int repeats);

struct GroupResult {
  Params values;                // Of the parameters of sweep.group_by.
  std::vector<TrialId> trials;  // Those that have started.
  std::optional<Winner> winner;
};
// The config's groups, and then those that only earlier configs had. None without sweep.group_by.
std::vector<GroupResult> group_results(const Config& config, const History& history);

}  // namespace hpsweep
