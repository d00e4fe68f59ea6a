#include "sweep/policy/search/observations.hpp"

#include <map>

namespace hpsweep {
namespace {

// Both lists are sorted, and equally long.
double match_quantile(double value, const std::vector<double>& from,
                      const std::vector<double>& to) {
  const auto above = static_cast<std::size_t>(std::ranges::upper_bound(from, value) - from.begin());
  if (above == 0) return to.front();
  if (above == from.size()) return to.back() + (value - from.back());
  return std::lerp(to[above - 1], to[above],
                   (value - from[above - 1]) / (from[above] - from[above - 1]));
}

}  // namespace

Observation::Observation(const TrialRecord& trial, const Cube& cube, const Learning& learning)
    : point(cube.encode(trial.params)),
      standing(learning.standing_of(trial)),
      is_measured(trial.is_measured()) {
  const Losses losses = learning.ranking.losses(trial);
  for (std::size_t metric = 0; metric < losses.size(); ++metric) values.push_back(losses[metric]);
  for (const double excess : learning.ranking.excess(trial)) values.push_back(excess);
  // A trial that was stopped early may not have come to report the other metrics.
  const bool complete = std::ranges::all_of(values, [](double x) { return std::isfinite(x); });
  if (!complete && standing.shortfall == 0) standing = {.failed = true, .trial = trial.id};
  if (standing.failed) std::ranges::fill(values, NAN);

  const Objective& objective = learning.ranking.objective();
  for (const Row& row : trial.rows) {
    const auto value = objective.mean ? row.value(trial.score_metric) : row.judged;
    const double loss = objective.loss(value.value_or(NAN));
    if (std::isfinite(loss)) curve.emplace_back(row.extent.progress, loss);
  }
}

std::optional<double> Observation::loss_at(double progress) const {
  const auto after =
      std::ranges::lower_bound(curve, progress, {}, &std::pair<double, double>::first);
  if (after == curve.end()) return std::nullopt;
  if (after->first == progress) return after->second;
  if (!is_measured || after == curve.begin()) return std::nullopt;
  const auto& [from, loss] = *std::prev(after);
  return std::lerp(loss, after->second, (progress - from) / (after->first - from));
}

void sort_best_first(Observations& observations) {
  std::vector<Standing> standings;
  std::map<TrialId, std::shared_ptr<const Observation>> by_trial;
  for (const auto& observation : observations) {
    standings.push_back(observation->standing);
    by_trial[observation->standing.trial] = observation;
  }
  sort_best_first(standings);
  for (std::size_t i = 0; i < standings.size(); ++i) observations[i] = by_trial[standings[i].trial];
}

void thin_out(Observations& observations, std::size_t most, Random random) {
  if (observations.size() <= most) return;
  sort_best_first(observations);
  for (std::size_t i = most / 2; i < most; ++i) {
    std::swap(observations[i], observations[i + random.below(observations.size() - i)]);
  }
  observations.resize(most);
}

std::vector<double> final_losses(const Observations& observations) {
  std::vector<double> finals(observations.size(), NAN);
  std::map<double, std::vector<std::size_t>> by_shortfall;
  for (std::size_t i = 0; i < finals.size(); ++i) {
    const Standing& standing = observations[i]->standing;
    if (!standing.failed) by_shortfall[standing.shortfall].push_back(i);
  }
  std::vector<std::size_t> further;
  for (const auto& [shortfall, group] : by_shortfall) {
    const double progress = observations[group.front()]->standing.stopped_at;
    std::vector<double> then, in_the_end;
    double worst = -HUGE_VAL, least = HUGE_VAL;
    for (const std::size_t i : further) {
      worst = std::max(worst, finals[i]);
      const auto loss = observations[i]->loss_at(progress);
      if (!loss) continue;
      then.push_back(*loss);
      in_the_end.push_back(finals[i]);
    }
    std::ranges::sort(then);
    std::ranges::sort(in_the_end);
    for (const std::size_t i : group) least = std::min(least, observations[i]->values[0]);
    for (const std::size_t i : group) {
      const double score = observations[i]->values[0];
      if (further.empty()) {
        finals[i] = score;
      } else if (then.empty()) {
        finals[i] = worst + (score - least);  // With nothing to compare, it is behind them all.
      } else {
        finals[i] =
            match_quantile(observations[i]->loss_at(progress).value_or(score), then, in_the_end);
      }
    }
    further.insert(further.end(), group.begin(), group.end());
  }
  return finals;
}

}  // namespace hpsweep
