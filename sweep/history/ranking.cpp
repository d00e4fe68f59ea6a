#include "sweep/history/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/base/value.hpp"

namespace hpsweep {
namespace {

double value_or_nan(const Metrics& metrics, std::string_view name) {
  const double* value = find_named(metrics, name);
  return value ? *value : NAN;
}

double violation_of(const Threshold& constraint, double value) {
  return std::isnan(value) ? INFINITY : std::max(constraint.excess(value), 0.0);
}

std::vector<std::size_t> indices_by(std::size_t count, const auto& key) {
  std::vector<std::size_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::stable_sort(indices, {}, key);
  return indices;
}

// The members of each front, in rising order. Taken in that order, a point can be dominated only by
// earlier ones, and its front is found by bisection (Zhang's efficient non-dominated sort).
std::vector<std::vector<std::size_t>> members_of_fronts(const std::vector<Losses>& all,
                                                        std::size_t most = SIZE_MAX) {
  std::vector<std::vector<std::size_t>> members;
  for (const std::size_t index :
       indices_by(all.size(), [&](std::size_t i) -> const Losses& { return all[i]; })) {
    const auto is_dominated_in = [&](const std::vector<std::size_t>& front) {
      // With two metrics, a front's last member is its best by the second one.
      const auto challengers = std::span(front).last(all[index].size() > 2 ? front.size() : 1);
      return std::any_of(challengers.rbegin(), challengers.rend(), [&](std::size_t challenger) {
        return dominates(all[challenger], all[index]);
      });
    };
    auto front = std::ranges::partition_point(members, is_dominated_in);
    if (front == members.end() && members.size() == most) continue;
    if (front == members.end()) front = members.emplace(front);
    front->push_back(index);
  }
  return members;
}

// NSGA-II's crowding distance: the gaps around each point along every metric. The best point by a
// metric has an infinite one.
std::vector<double> crowding_distances(const std::vector<const Losses*>& front) {
  std::vector<double> distances(front.size());
  for (std::size_t metric = 0; metric < front[0]->size(); ++metric) {
    const auto loss = [&](std::size_t i) { return (*front[i])[metric]; };
    std::vector<std::size_t> order = indices_by(front.size(), loss);
    std::erase_if(order, [&](std::size_t i) { return !std::isfinite(loss(i)); });
    if (order.empty() || loss(order.front()) == loss(order.back())) continue;
    const double width = loss(order.back()) - loss(order.front());
    distances[order.front()] = INFINITY;
    for (std::size_t i = 1; i < order.size(); ++i) {
      const std::size_t next = std::min(i + 1, order.size() - 1);
      distances[order[i]] += (loss(order[next]) - loss(order[i - 1])) / width;
    }
  }
  return distances;
}

}  // namespace

bool Losses::complete() const {
  return std::isfinite(first) &&
         std::ranges::all_of(others, [](double loss) { return std::isfinite(loss); });
}

Merit Ranking::merit(const TrialRecord& trial) const {
  return {.lacks_folds = lacks_folds(trial),
          .losses = losses(trial),
          .configuration = trial.configuration,
          .trial = trial.id};
}

Merit Ranking::merit(const TrialRecord& trial, Merit configuration) const {
  configuration.lacks_folds = configuration.lacks_folds || lacks_folds(trial);
  // A repeat that was cut off is left out of the mean, so it does not stand for the others.
  if (trial.repeat)
    configuration.own = trial.stopped_on_request() ? Losses(INFINITY) : losses(trial);
  configuration.trial = trial.id;
  return configuration;
}

Losses Ranking::losses(const TrialRecord& trial) const {
  return losses(trial.score, trial.other_scores);
}

Losses Ranking::losses(std::optional<double> score, const Metrics& other_scores) const {
  Losses result(objective_.loss(score.value_or(NAN)));
  for (const Goal& goal : objective_.others) {
    result.others.push_back(goal.loss(value_or_nan(other_scores, goal.metric)));
  }
  for (const Threshold& constraint : objective_.constraints) {
    result.violation += violation_of(constraint, value_or_nan(other_scores, constraint.metric));
  }
  return result;
}

MetricSum Ranking::sum_with(const TrialRecord& trial, const Metrics& report,
                            const std::string& metric) const {
  const auto earlier = std::ranges::find(trial.sums, metric, &MetricSum::metric);
  MetricSum sum = earlier == trial.sums.end() ? MetricSum() : *earlier;
  if (const double* value = find_named(report, metric)) sum.add(*value, objective_.window);
  return sum;
}

Metrics Ranking::settled(const TrialRecord& trial, Metrics report) const {
  if (objective_.window == 1) return report;
  std::vector<std::string> names = objective_.other_metrics();
  if (std::ranges::count(names, objective_.metric) == 0) names.push_back(objective_.metric);
  for (const std::string& name : names) {
    const MetricSum sum = sum_with(trial, report, name);
    const bool is_reported = std::erase_if(report, [&](auto& it) { return it.first == name; }) > 0;
    if (is_reported && sum.count >= objective_.window) report.emplace_back(name, sum.current());
  }
  return report;
}

Losses Ranking::losses_at_report(const TrialRecord& trial, const Metrics& report) const {
  const auto value_of = [&](const std::string& metric) {
    const MetricSum sum = sum_with(trial, report, metric);
    return sum.count == 0 ? std::nullopt : std::optional(this->value_of(sum));
  };
  Losses result(objective_.loss(value_of(objective_.metric).value_or(NAN)));
  for (const Goal& goal : objective_.others) {
    result.others.push_back(goal.loss(value_of(goal.metric).value_or(NAN)));
  }
  for (const Threshold& constraint : objective_.constraints) {
    if (const auto value = value_of(constraint.metric))
      result.violation += violation_of(constraint, *value);
  }
  return result;
}

std::vector<double> Ranking::excess(const TrialRecord& trial) const {
  std::vector<double> all;
  all.reserve(objective_.constraints.size());
  for (const Threshold& constraint : objective_.constraints) {
    all.push_back(constraint.excess(value_or_nan(trial.other_scores, constraint.metric)));
  }
  return all;
}

bool Ranking::feasible(const TrialRecord& trial) const { return losses(trial).violation == 0; }

bool Ranking::lacks_folds(const TrialRecord& trial) const {
  if (trial.ran_its_course()) return false;
  const auto sum = std::ranges::find(trial.sums, objective_.metric, &MetricSum::metric);
  return objective_.mean || objective_.returned ||
         (sum != trial.sums.end() && sum->count < objective_.window);
}

Losses interpolate(const Losses& before, Losses after, double share) {
  const auto mix = [share](double from, double& to) {
    if (std::isfinite(from) && std::isfinite(to)) to = std::lerp(from, to, share);
  };
  mix(before.first, after.first);
  for (std::size_t i = 0; i < after.others.size(); ++i) mix(before.others[i], after.others[i]);
  return after;
}

bool dominates(const Losses& a, const Losses& b) {
  if (a.violation != b.violation) return a.violation < b.violation;
  bool better = false;
  for (std::size_t metric = 0; metric < a.size(); ++metric) {
    if (a[metric] > b[metric]) return false;
    better = better || a[metric] < b[metric];
  }
  return better;
}

std::vector<int> fronts(const std::vector<Losses>& all) {
  std::vector<int> numbers(all.size());
  int number = 0;
  for (const auto& members : members_of_fronts(all)) {
    for (const std::size_t index : members) numbers[index] = number;
    ++number;
  }
  return numbers;
}

std::vector<std::size_t> undominated(const std::vector<Losses>& all) {
  return all.empty() ? std::vector<std::size_t>() : members_of_fronts(all, 1).front();
}

std::vector<std::size_t> places(const std::vector<Losses>& all) {
  std::vector<std::size_t> result(all.size());
  std::size_t ahead = 0;
  for (const auto& members : members_of_fronts(all)) {
    // Equal points count as one, or each would crowd the other.
    std::vector<const Losses*> points;
    std::vector<std::size_t> point_of;
    for (const std::size_t index : members) {
      if (points.empty() || *points.back() != all[index]) points.push_back(&all[index]);
      point_of.push_back(points.size() - 1);
    }
    const std::vector<double> distances = crowding_distances(points);
    const auto crowding = [&](std::size_t member) { return -distances[point_of[member]]; };
    const std::vector<std::size_t> order = indices_by(members.size(), crowding);
    for (std::size_t i = 0; i < order.size(); ++i) {
      const bool tied = i > 0 && crowding(order[i]) == crowding(order[i - 1]);
      result[members[order[i]]] = tied ? result[members[order[i - 1]]] : ahead + i;
    }
    ahead += members.size();
  }
  return result;
}

double place_among(const std::vector<Losses>& earlier, const Losses& newcomer) {
  if (earlier.empty()) return 0;
  const std::size_t count = std::min<std::size_t>(earlier.size(), 256);
  std::vector<Losses> sample{newcomer};
  for (std::size_t i = 0; i < count; ++i) sample.push_back(earlier[i * earlier.size() / count]);
  return static_cast<double>(places(sample).front() * earlier.size()) / static_cast<double>(count);
}

}  // namespace hpsweep
