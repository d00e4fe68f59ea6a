#include "sweep/policy/search/learning.hpp"

#include <map>

#include "sweep/history/curves.hpp"

namespace hpsweep {

void sort_best_first(std::vector<Standing>& standings) {
  std::ranges::sort(standings, std::less<>());
  if (standings.empty() || standings.front().losses.size() == 1) return;
  for (auto first = standings.begin(); first != standings.end();) {
    const auto last = std::find_if(first, standings.end(), [&](const Standing& other) {
      return other.failed != first->failed || other.violation != first->violation ||
             other.shortfall != first->shortfall;
    });
    std::vector<Losses> losses;
    for (auto standing = first; standing != last; ++standing) losses.push_back(standing->losses);
    std::multimap<std::size_t, Standing> by_place;
    for (auto standing = first; const std::size_t place : places(losses)) {
      by_place.emplace(place, std::move(*standing++));
    }
    for (auto& entry : by_place) *first++ = std::move(entry.second);
  }
}

// Scores of different progress don't compare, so a stopped trial is behind all that went on.
Standing Learning::standing_of(const TrialRecord& trial) const {
  Losses losses = ranking.losses(trial);
  if (trial.state == TrialState::failed || !std::isfinite(losses.first)) {
    return {.failed = true, .trial = trial.id};
  }
  const bool set_back =
      trial.state == TrialState::stopped &&
      (stops_are_setbacks || ranking.objective().mean || ranking.objective().returned);
  if (!set_back)
    return {.violation = losses.violation, .losses = std::move(losses), .trial = trial.id};
  const double progress = trial.compared_at.value_or(trial.progress());
  if (trial.compared_at) {
    const double loss = loss_at(ranking.objective(), trial, progress).value_or(INFINITY);
    if (std::isfinite(loss)) losses.first = loss;
  }
  return {.violation = losses.violation,
          .shortfall = progress > 0 ? 1 / progress : INFINITY,
          .losses = std::move(losses),
          .trial = trial.id,
          .stopped_at = progress};
}

}  // namespace hpsweep
