#include "sweep/policy/durations.hpp"

#include <algorithm>
#include <numeric>

#include "sweep/policy/forecast/seconds.hpp"

namespace hpsweep {
namespace {

// The first epoch is left out where there are others, since a slot's first trial warms it up.
std::optional<double> duration_of(const Config& config, const TrialRecord& trial) {
  const bool is_complete = trial.state == TrialState::completed;
  if (trial.rows.size() < 2) return is_complete ? std::optional(trial.seconds) : std::nullopt;
  const double share = share_of_limit(config, trial.params, trial.extent()).value_or(0);
  if (!is_complete && !(share > 0 && trial.state == TrialState::running)) return std::nullopt;
  const Row &first = trial.rows.front(), &last = trial.rows.back();
  const std::size_t counted = std::min<std::size_t>(trial.rows.size() - 1, 100);
  const double seconds =
      std::accumulate(trial.rows.rbegin(), trial.rows.rbegin() + counted, 0.0,
                      [](double sum, const Row& row) { return sum + row.seconds; });
  return seconds / counted * (is_complete ? last.epoch - first.epoch + 1 : last.epoch / share);
}

}  // namespace

std::vector<double> predict_durations(const Config& config, const History& history,
                                      const std::vector<const Params*>& candidates) {
  constexpr std::size_t most_known = 256;
  std::vector<const Params*> trials;
  std::vector<double> durations;
  for (TrialId id = history.size() - 1; id >= 0 && trials.size() < most_known; --id) {
    const auto seconds = duration_of(config, history[id]);
    if (!seconds || *seconds <= 0) continue;
    trials.push_back(&history[id].params);
    durations.push_back(*seconds);
  }
  return regress_seconds(std::move(trials), durations, candidates);
}

}  // namespace hpsweep
