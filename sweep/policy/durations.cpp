#include "sweep/policy/durations.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace hpsweep {
namespace {

using Feature = std::vector<double>;  // A value for each trial. NaN where it has none.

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

// One for each numeric parameter, and one for each other value that a known trial has.
std::map<std::string, Feature> features_of(const std::vector<const Params*>& trials,
                                           std::size_t known) {
  std::map<std::string, Feature> features;
  for (std::size_t i = 0; i < trials.size(); ++i) {
    for (const auto& [name, value] : *trials[i]) {
      const auto number = as_number(value);
      const std::string key = number ? name : name + '=' + to_toml(value);
      if (i >= known && !features.contains(key)) continue;
      features.try_emplace(key, trials.size(), number ? NAN : 0.0).first->second[i] =
          number.value_or(1);
    }
  }
  return features;
}

// Sizes multiply a trial's time, so they go by their logarithm. The feature then spans 1, and its
// mean over the known trials is 0.
void normalize(Feature& feature, std::size_t known) {
  const bool is_size = std::ranges::none_of(feature, [](double value) { return value <= 0; });
  double low = INFINITY, high = -INFINITY, sum = 0, count = 0;
  for (std::size_t i = 0; i < feature.size(); ++i) {
    if (is_size) feature[i] = std::log(feature[i]);
    if (!std::isfinite(feature[i])) continue;
    low = std::min(low, feature[i]);
    high = std::max(high, feature[i]);
    if (i < known) sum += feature[i], ++count;
  }
  for (double& value : feature) {
    value = (value - sum / count) / (high - low);
    if (!std::isfinite(value)) value = 0;
  }
}

}  // namespace

// Ridge regression of the logarithm of the duration, by coordinate descent.
std::vector<double> predict_durations(const Config& config, const History& history,
                                      const std::vector<const Params*>& candidates) {
  constexpr std::size_t fewest_known = 3, most_known = 256;
  constexpr double shortest_seconds = 0.2, penalty = 0.01;
  constexpr int passes = 30;
  std::vector<const Params*> trials;
  std::vector<double> targets;
  for (TrialId id = history.size() - 1; id >= 0 && trials.size() < most_known; --id) {
    const auto seconds = duration_of(config, history[id]);
    if (!seconds || *seconds <= 0) continue;
    trials.push_back(&history[id].params);
    targets.push_back(std::log(*seconds));
  }
  const std::size_t known = trials.size();
  if (known < fewest_known || std::ranges::max(targets) < std::log(shortest_seconds)) return {};

  trials.insert(trials.end(), candidates.begin(), candidates.end());
  std::vector<double> fitted(trials.size(), std::reduce(targets.begin(), targets.end()) / known);
  auto features = features_of(trials, known);
  for (auto& feature : features) normalize(feature.second, known);
  std::vector<double> weights(features.size());
  for (int pass = 0; pass < passes; ++pass) {
    auto weight = weights.begin();
    for (const auto& [key, feature] : features) {
      double slope = -penalty * *weight, curvature = penalty;
      for (std::size_t i = 0; i < known; ++i) {
        slope += feature[i] * (targets[i] - fitted[i]);
        curvature += feature[i] * feature[i];
      }
      const double step = slope / curvature;
      *weight++ += step;
      for (std::size_t i = 0; i < trials.size(); ++i) fitted[i] += step * feature[i];
    }
  }
  fitted.erase(fitted.begin(), fitted.begin() + known);
  for (double& seconds : fitted) seconds = std::exp(seconds);
  return fitted;
}

}  // namespace hpsweep
