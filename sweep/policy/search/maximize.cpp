#include "sweep/policy/search/maximize.hpp"

#include <algorithm>
#include <map>

#include "sweep/policy/numerics/normal.hpp"

namespace hpsweep {
namespace {

constexpr int starts_of_each_kind = 128, climbers_of_each_kind = 2;
constexpr int climbing_rounds = 10, mutants_per_round = 16;
constexpr double leader_step = 0.1, first_step = 0.2, last_step = 0.005;

using ByWorth = std::multimap<double, Point, std::greater<>>;

// The best few of those that are open.
ByWorth best_open(const Landscape& landscape, std::vector<Point> points, std::size_t most) {
  for (Point& point : points) point = landscape.cube.snap(std::move(point));
  std::erase_if(points, [&](const Point& point) { return !landscape.tried.is_open(point); });
  ByWorth best;
  for (auto point = points.begin(); const double worth : landscape.worth(points)) {
    best.emplace(std::isnan(worth) ? -HUGE_VAL : worth, std::move(*point++));
    if (best.size() > most) best.erase(std::prev(best.end()));
  }
  return best;
}

}  // namespace

Point mutate(const Cube& cube, Point point, double step, Random& random,
             std::optional<std::size_t> pinned) {
  std::vector<std::size_t> movable;
  for (std::size_t axis = 0; axis < point.size(); ++axis) {
    if (std::isnan(point[axis])) {
      point[axis] = random.uniform();  // The change may make it active.
    } else if (axis != pinned) {
      movable.push_back(axis);
    }
  }
  if (movable.empty()) return point;
  const std::size_t certain = movable[random.below(movable.size())];
  const double chance = random.below(2) == 0 ? 0.5 : 1.0 / movable.size();
  const double stride = step * std::exp(normal(random));
  for (const std::size_t axis : movable) {
    if (axis != certain && random.uniform() >= chance) continue;
    const Axis& kind = cube.axes()[axis];
    if (kind.ordered) {
      const double least = kind.cells > 0 ? 0.7 / kind.cells : 0;
      point[axis] = std::clamp(point[axis] + std::max(stride, least) * normal(random), 0.0, 1.0);
    } else if (axis == certain || random.uniform() < 0.3) {
      point[axis] = random.uniform();
    }
  }
  return point;
}

std::vector<Point> maximize(const Landscape& landscape, Random& random) {
  const std::vector<Point>& leaders = landscape.leaders;
  const auto scaled = [&](int count) { return static_cast<std::size_t>(count * landscape.effort); };
  std::vector<Point> anywhere(scaled(starts_of_each_kind), leaders.front()),
      nearby(anywhere.size());
  for (Point& point : anywhere) {
    for (std::size_t axis = 0; axis < point.size(); ++axis) {
      if (axis != landscape.pinned) point[axis] = random.uniform();
    }
  }
  for (std::size_t i = 0; i < nearby.size(); ++i) {
    nearby[i] =
        mutate(landscape.cube, leaders[i % leaders.size()], leader_step, random, landscape.pinned);
  }
  ByWorth starts = best_open(landscape, std::move(anywhere), climbers_of_each_kind), peaks;
  starts.merge(best_open(landscape, std::move(nearby), climbers_of_each_kind));

  for (std::pair<double, Point> climber : starts) {
    for (int round = 0; round < climbing_rounds; ++round) {
      const double step =
          first_step * std::pow(last_step / first_step, round / (climbing_rounds - 1.0));
      std::vector<Point> mutants(scaled(mutants_per_round));
      for (Point& mutant : mutants)
        mutant = mutate(landscape.cube, climber.second, step, random, landscape.pinned);
      const ByWorth best = best_open(landscape, std::move(mutants), 1);
      if (!best.empty() && best.begin()->first > climber.first) climber = *best.begin();
    }
    peaks.insert(std::move(climber));
  }
  std::vector<Point> points;
  points.reserve(peaks.size());
  for (auto& peak : peaks) points.push_back(std::move(peak.second));
  return points;
}

}  // namespace hpsweep
