#include "sweep/history/repeats.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace hpsweep {
namespace {

Winner winning_trial(const History& history, TrialId id) {
  return {id, history[id].score,
          history.checkpoints().params_at(history[id], history[id].score_epoch)};
}

Winner winning_configuration(const History& history, const RepeatSummary& sum) {
  const Merit merit = merit_of(history, sum);
  Winner won = winning_trial(history, std::ranges::min(sum.scored, {}, [&](TrialId id) {
                               return std::pair(history[id].scored_checkpoint() == nullptr,
                                                history.ranking().merit(history[id], merit));
                             }));
  won.score = sum.score.mean;
  won.repeats = sum;
  return won;
}

}  // namespace

bool has_no_repeats(const History& history, int repeats) {
  return repeats == 1 && history.trials().configurations() == history.size();
}

Metrics scored_metrics(const History& history, const TrialRecord& trial) {
  if (!history.objective().mean) {
    Metrics metrics = history.scores().latest_metrics(trial, trial.score_epoch);
    if (history.objective().window > 1 && trial.score)
      merge(metrics, {{history.objective().metric, *trial.score}});
    merge(metrics, trial.other_scores);
    merge(metrics, trial.result);
    return metrics;
  }
  std::map<int, MetricSum> sums;
  for (const Row& row : trial.rows) {
    for (const auto& [metric, value] : row.values) sums[metric].add(value);
  }
  Metrics means;
  for (const auto& [metric, tally] : sums)
    means.emplace_back(history.scores().metric_names()[metric], tally.mean());
  merge(means, trial.result);
  return means;
}

MeanAndDeviation mean_and_deviation(const std::vector<double>& values) {
  if (values.empty()) return {};
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / values.size();
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, values.size() > 1 ? std::sqrt(squares / (values.size() - 1)) : NAN};
}

RepeatSummary summarize_repeats(const History& history, TrialId configuration, int repeats) {
  RepeatSummary sum{configuration, history.trials().trials_of(configuration)};
  sum.complete = std::ssize(sum.trials) >= repeats;
  // A repeat that was cut off has trained less, so it counts only where no other has a score.
  const auto is_cut_off = [&](TrialId id) {
    return sum.trials.size() > 1 && history[id].stopped_on_request() && !history[id].is_lost();
  };
  const bool has_whole = std::ranges::any_of(sum.trials, [&](TrialId id) {
    return history[id].ended() && !history[id].is_lost() && !is_cut_off(id);
  });
  sum.cut_off = static_cast<int>(std::ranges::count_if(sum.trials, is_cut_off));
  std::vector<double> scores;
  for (const TrialId id : sum.trials) {
    const TrialRecord& trial = history[id];
    sum.complete = sum.complete && trial.ended();
    if (trial.is_lost()) ++sum.lost;
    if (!trial.ended() || trial.is_lost() || (has_whole && is_cut_off(id))) continue;
    sum.scored.push_back(id);
    sum.lacks_folds = sum.lacks_folds || history.ranking().lacks_folds(trial);
    scores.push_back(*trial.score);
  }
  sum.score = mean_and_deviation(scores);
  for (const std::string& metric : history.objective().other_metrics()) {
    scores.clear();
    for (const TrialId id : sum.scored) {
      if (const double* score = find_named(history[id].other_scores, metric))
        scores.push_back(*score);
    }
    if (!scores.empty() && scores.size() == sum.scored.size())
      sum.other_scores.emplace_back(metric, mean_and_deviation(scores).mean);
  }
  return sum;
}

Merit merit_of(const History& history, const RepeatSummary& sum) {
  return {.lacks_folds = sum.lacks_folds,
          .lost_repeats = sum.lost,
          .lacks_repeats = !sum.complete || sum.cut_off > 0,
          .losses = history.ranking().losses(sum.score.mean, sum.other_scores),
          .configuration = sum.configuration};
}

std::vector<RepeatSummary> best_configurations(const History& history, int repeats,
                                               std::size_t most) {
  std::vector<Merit> ranked;
  for (TrialId configuration = 0; configuration < history.trials().configurations();
       ++configuration) {
    Merit merit = merit_of(history, summarize_repeats(history, configuration, repeats));
    if (merit.losses.eligible()) ranked.push_back(std::move(merit));
  }
  std::vector<RepeatSummary> best(std::min(most, ranked.size()));
  std::ranges::partial_sort(ranked, ranked.begin() + std::ssize(best));
  for (std::size_t i = 0; i < best.size(); ++i)
    best[i] = summarize_repeats(history, ranked[i].configuration, repeats);
  return best;
}

std::optional<Winner> winner(const History& history, int repeats) {
  if (history.objective().metric.empty()) {
    const bool trained = history.size() > 0 && history[0].state != TrialState::failed &&
                         (history[0].ended() || history[0].epochs() > 0);
    return trained ? std::optional(winning_trial(history, 0)) : std::nullopt;
  }
  if (has_no_repeats(history, repeats)) {
    const auto best = history.best(1);
    return best.empty() ? std::nullopt : std::optional(winning_trial(history, best.front()));
  }
  const auto best = best_configurations(history, repeats, 1);
  return best.empty() ? std::nullopt : std::optional(winning_configuration(history, best.front()));
}

std::vector<GroupResult> group_results(const Config& config, const History& history) {
  if (config.objective.group_by.empty()) return {};
  std::vector<GroupResult> results;
  results.reserve(config.groups.size());
  for (const Params& values : config.groups) results.push_back({values});
  std::vector<std::size_t> places;  // By the history's numbers.
  for (const Params& values : history.groups().all()) {
    places.push_back(std::ranges::find(results, values, &GroupResult::values) - results.begin());
    if (places.back() == results.size()) results.push_back({values});
  }
  const auto result_of = [&](TrialId id) -> GroupResult& {
    return results[places[history[id].group]];
  };
  for (TrialId id = 0; id < history.size(); ++id) {
    if (history[id].runs > 0) result_of(id).trials.push_back(id);
  }
  if (has_no_repeats(history, config.repeats)) {
    for (const TrialId id : history.best(history.size())) {
      if (!result_of(id).winner) result_of(id).winner = winning_trial(history, id);
    }
    return results;
  }
  for (const RepeatSummary& sum : best_configurations(history, config.repeats, history.size())) {
    GroupResult& result = result_of(sum.trials.front());
    if (!result.winner) result.winner = winning_configuration(history, sum);
  }
  return results;
}

}  // namespace hpsweep
