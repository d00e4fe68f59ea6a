#include "sweep/policy/search/cmaes.hpp"

#include <algorithm>
#include <cmath>

#include "sweep/policy/numerics/normal.hpp"

namespace hpsweep {
namespace {

constexpr double first_deviation = 0.2;
constexpr double least_warm_deviation = 0.08;
// In cells. Any less, and rounding would pin a discrete axis to one value.
constexpr double least_discrete_deviation = 0.25;
constexpr double odds_rate = 0.4;
// The share of draws that ignore the odds, so that no option dies out.
constexpr double odds_margin = 0.1;
constexpr int redraws = 10, draws_for_open_point = 100;

bool inside_cube(const std::vector<double>& point) {
  return std::ranges::all_of(point, [](double x) { return x >= 0 && x <= 1; });
}

double draw_option(const std::vector<double>& odds, Random& random) {
  if (random.uniform() < odds_margin) return random.uniform();
  std::size_t option = 0;
  for (double left = random.uniform(); option + 1 < odds.size() && left >= odds[option];) {
    left -= odds[option++];
  }
  return (option + 0.5) / odds.size();
}

}  // namespace

CmaesSearch::CmaesSearch(Learning learning, std::optional<int> population)
    : learning_(std::move(learning)),
      population_(population),
      cube_(learning_.space),
      tried_(cube_, learning_.may_repeat),
      random_(Random(learning_.seed).fork("cmaes")) {
  for (std::size_t axis = 0; axis < cube_.axes().size(); ++axis) {
    if (cube_.axes()[axis].ordered) ordered_.push_back(axis);
  }
  std::vector<Point> around = cube_.encode_all(learning_.warm_start.good);
  const double least_deviation = around.empty() ? first_deviation : least_warm_deviation;
  if (const auto guess = cube_.guess()) around.push_back(*guess);
  start(around, least_deviation);
}

void CmaesSearch::start(const std::vector<Point>& around, double least_deviation) {
  Random random = random_.fork("restart").fork(restarts_);
  AdaptiveGaussian::Vector mean, deviations, floors;
  for (const std::size_t axis : ordered_) {
    Moments moments;
    for (const Point& point : around) moments.add(point[axis]);
    const bool known = moments.count() > 0;
    mean.push_back(known ? moments.mean() : restarts_ > 0 ? random.uniform() : 0.5);
    deviations.push_back(known ? std::hypot(moments.deviation(), least_deviation)
                               : first_deviation);
    const std::uint64_t cells = cube_.axes()[axis].cells;
    floors.push_back(cells > 0 ? least_discrete_deviation / cells : 0);
  }
  gaussian_.emplace(mean, deviations, floors);
  for (std::size_t axis = 0; axis < cube_.axes().size(); ++axis) {
    const Axis& choice = cube_.axes()[axis];
    if (!choice.ordered) odds_[axis].assign(choice.cells, 1.0 / choice.cells);
  }
  move_odds(around, 0.5);
}

std::optional<Params> CmaesSearch::suggest(TrialId trial) {
  Random random = random_.fork(trial);
  Point point = draw(random);
  for (int i = 0; i < draws_for_open_point && !tried_.is_open(cube_.snap(point)); ++i)
    point = draw(random);
  return tried_.first_open({point}, random);
}

Point CmaesSearch::draw(Random& random) const {
  auto drawn = gaussian_->draw(random);
  for (int i = 0; i < redraws && !inside_cube(drawn); ++i) drawn = gaussian_->draw(random);
  Point point(cube_.axes().size());
  for (std::size_t i = 0; i < drawn.size(); ++i)
    point[ordered_[i]] = std::clamp(drawn[i], 0.0, 1.0);
  for (const auto& [axis, odds] : odds_) point[axis] = draw_option(odds, random);
  return point;
}

void CmaesSearch::observe(const TrialRecord& trial) {
  if (!trial.ended()) {
    tried_.add(cube_.encode(trial.params));
    running_.insert(trial.id);
    // One that is reopened may have failed for no fault of its own.
    generation_.erase(learning_.standing_of({.id = trial.id}));
    return;
  }
  // A trial drawn some generations ago counts too; waiting for fresh ones would waste most results.
  generation_[learning_.standing_of(trial)] = cube_.encode(trial.params);
  if (generation_.size() >= population()) evolve();
  running_.erase(trial.id);
}

std::size_t CmaesSearch::population() const {
  if (population_) return *population_;
  const auto usual =
      static_cast<std::size_t>(4 + 3 * std::log(std::max(1.0, 1.0 * cube_.axes().size())));
  return std::max<std::size_t>(usual << std::min(restarts_, 6), running_.size() / 2);
}

void CmaesSearch::evolve() {
  std::vector<AdaptiveGaussian::Vector> ranked;
  std::vector<Point> parents;
  std::vector<Standing> standings;
  standings.reserve(generation_.size());
  for (const auto& entry : generation_) standings.push_back(entry.first);
  sort_best_first(standings);
  for (const Standing& standing : standings) {
    const Point& point = generation_[standing];
    ranked.push_back(ordered_part(point, standing.trial));
    if (!standing.failed && parents.size() < generation_.size() / 2) parents.push_back(point);
  }
  generation_.clear();
  if (!parents.empty()) {
    gaussian_->update(ranked, parents.size());
    move_odds(parents, odds_rate);
  }
  if (parents.empty() || gaussian_->exhausted()) {
    ++restarts_;
    start({}, first_deviation);
  }
}

// A parameter that was inactive gets a fresh draw, which pulls the distribution nowhere.
AdaptiveGaussian::Vector CmaesSearch::ordered_part(const Point& point, TrialId trial) const {
  Random random = random_.fork("inactive").fork(trial);
  AdaptiveGaussian::Vector part(ordered_.size());
  for (std::size_t i = 0; i < part.size(); ++i) {
    part[i] = point[ordered_[i]];
    if (!std::isnan(part[i])) continue;
    part[i] = std::clamp(gaussian_->mean(i) + gaussian_->deviation(i) * normal(random), 0.0, 1.0);
  }
  return part;
}

void CmaesSearch::move_odds(const std::vector<Point>& parents, double rate) {
  const std::vector<double> weights = parent_weights(parents.size());
  for (auto& [axis, odds] : odds_) {
    std::vector<double> votes(odds.size());
    double cast = 0;
    for (std::size_t k = 0; k < parents.size(); ++k) {
      if (std::isnan(parents[k][axis])) continue;
      votes[static_cast<std::size_t>(parents[k][axis] * odds.size())] += weights[k];
      cast += weights[k];
    }
    for (std::size_t i = 0; i < odds.size(); ++i) odds[i] += rate * (votes[i] - cast * odds[i]);
  }
}

}  // namespace hpsweep
