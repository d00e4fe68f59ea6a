#include "sweep/policy/search/importance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "sweep/policy/search/cube.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t most_samples = 500, trees = 24, most_axes_tried = 32;

struct Sample {
  Point point;
  double loss = 0;
};

// A regression tree, grown by the split that removes the most variance.
class Tree {
 public:
  Tree(std::vector<const Sample*> samples, Random& random) {
    grow(samples, samples.size() < 40 ? 1 : 3, random);
  }

  // With the coordinate on one axis replaced.
  [[nodiscard]] double predict(const Point& point, std::size_t axis, double coordinate) const {
    const Node* node = nodes_.data();
    while (node->above != 0) {
      node = (node->axis == axis ? coordinate : point[node->axis]) > node->value
                 ? &nodes_[node->above]
                 : node + 1;
    }
    return node->value;
  }

 private:
  struct Node {
    double value = 0;  // A leaf's mean, or else the threshold.
    std::size_t axis = 0, above = 0;
  };

  void grow(std::span<const Sample*> samples, std::size_t smallest_leaf, Random& random) {
    const auto count = static_cast<double>(samples.size());
    double total = 0, best_gain = 0;
    for (const Sample* sample : samples) total += sample->loss;
    Node split{total / count};
    std::vector<std::size_t> axes(samples[0]->point.size());
    std::iota(axes.begin(), axes.end(), 0);
    random.shuffle(axes);
    axes.resize(samples.size() < 2 * smallest_leaf ? 0 : std::min(axes.size(), most_axes_tried));
    for (const std::size_t axis : axes) {
      std::ranges::sort(samples, {}, [&](const Sample* sample) { return sample->point[axis]; });
      double excess = 0;
      for (std::size_t below = 1; below + smallest_leaf <= samples.size(); ++below) {
        excess += samples[below - 1]->loss - total / count;
        const double left = samples[below - 1]->point[axis], right = samples[below]->point[axis];
        const double gain = excess * excess / (below * (count - below));
        if (below < smallest_leaf || left == right || gain <= best_gain) continue;
        best_gain = gain;
        split = {left, axis};
      }
    }
    const std::size_t index = nodes_.size();
    nodes_.push_back(split);
    if (best_gain == 0) return;
    const auto above = std::ranges::partition(
        samples, [&](const Sample* sample) { return sample->point[split.axis] <= split.value; });
    grow({samples.begin(), above.begin()}, smallest_leaf, random);
    nodes_[index].above = nodes_.size();
    grow(above, smallest_leaf, random);
  }

  std::vector<Node> nodes_;
};

// Total effects, by Jansen's estimator on a random forest: how much the prediction moves when one
// parameter takes another trial's value.
std::vector<double> total_effects(const std::vector<Sample>& samples) {
  Random random(0);
  std::vector<Tree> forest;
  while (forest.size() < trees) {
    std::vector<const Sample*> drawn(samples.size());
    for (const Sample*& sample : drawn) sample = &samples[random.below(samples.size())];
    forest.emplace_back(std::move(drawn), random);
  }
  std::vector<double> effects(samples[0].point.size());
  const std::size_t draws = std::min<std::size_t>(2000, 100'000 / effects.size());
  for (std::size_t draw = 0; draw < draws; ++draw) {
    const Point &point = samples[random.below(samples.size())].point,
                &other = samples[random.below(samples.size())].point;
    const auto predict = [&](std::size_t axis, double coordinate) {
      double sum = 0;
      for (const Tree& tree : forest) sum += tree.predict(point, axis, coordinate);
      return sum;
    };
    const double unchanged = predict(0, point[0]);
    for (std::size_t axis = 0; axis < effects.size(); ++axis)
      effects[axis] += std::pow(predict(axis, other[axis]) - unchanged, 2);
  }
  return effects;
}

// With fewer, a parameter that does nothing often comes out on top. Repeats of one count once.
bool has_enough_configurations(const Cube& cube, const History& history,
                               const std::vector<TrialId>& trials) {
  const std::size_t needed = std::clamp<std::size_t>(3 * cube.axes().size(), 10, 100);
  std::set<std::string> distinct;
  for (auto trial = trials.begin(); trial != trials.end() && distinct.size() < needed; ++trial) {
    distinct.insert(to_json({history[*trial].params}));
  }
  return distinct.size() == needed;
}

// An inactive parameter takes another trial's value. If it stood out as inactive, it would be
// credited with the effect of the choice that it depends on.
void fill_inactive(std::vector<Sample>& samples) {
  Random random(0);
  for (std::size_t axis = 0; axis < samples[0].point.size(); ++axis) {
    std::vector<double> seen;
    for (const Sample& sample : samples) {
      if (!std::isnan(sample.point[axis])) seen.push_back(sample.point[axis]);
    }
    for (Sample& sample : samples) {
      if (std::isnan(sample.point[axis]))
        sample.point[axis] = seen.empty() ? 0 : seen[random.below(seen.size())];
    }
  }
}

// The outer tenth of a range, or its outermost value.
ParameterImportance::Edge edge_of(const Cube& cube, std::size_t axis,
                                  const std::vector<const Params*>& best) {
  const auto& [index, cells, ordered, has_children] = cube.axes()[axis];
  if (!ordered || cells == 1 || cells == 2) return ParameterImportance::Edge::none;
  const Parameter& parameter = cube.space()[index];
  std::ptrdiff_t low = 0, high = 0;
  for (const Params* params : best) {
    const Value* value = find_named(*params, parameter.name);
    if (!value) continue;
    const double place = cube.encode(*params)[axis];
    std::uint64_t smaller = 0, larger = 0;
    for (std::uint64_t cell = 0; cells <= 100 && cell < cells; ++cell) {
      smaller += as_number(parameter.at(cell)) < as_number(*value) ? 1 : 0;
      larger += as_number(parameter.at(cell)) > as_number(*value) ? 1 : 0;
    }
    const bool counted = smaller + larger > 0;
    low += (counted ? 10 * smaller < cells : place < 0.1) ? 1 : 0;
    high += (counted ? 10 * larger < cells : place > 0.9) ? 1 : 0;
  }
  const auto most = (2 * std::ssize(best) + 2) / 3;
  return low >= most    ? ParameterImportance::Edge::low
         : high >= most ? ParameterImportance::Edge::high
                        : ParameterImportance::Edge::none;
}

}  // namespace

std::vector<ParameterImportance> parameter_importances(const Config& config,
                                                       const History& history) {
  if (config.scheduler.changes_params) return {};
  const Space& space = config.space;
  std::vector<TrialId> ranked = history.best(history.size());
  std::erase_if(ranked, [&](TrialId trial) { return !history[trial].ended(); });
  // Trials that lack folds, or were pruned, come last whatever their scores.
  const auto loss_of = [&](TrialId trial) {
    return history.objective().loss(*history[trial].score);
  };
  if (!std::ranges::is_sorted(ranked, {}, loss_of)) std::ranges::stable_sort(ranked, {}, loss_of);
  const Cube cube(space);
  if (cube.axes().empty() || !has_enough_configurations(cube, history, ranked)) return {};
  const auto loss_at = [&](std::size_t rank) { return loss_of(ranked[rank]); };
  if (loss_at(0) == loss_at(ranked.size() - 1)) return {};

  // A few trials that diverged would account for all the variance.
  const double lower = loss_at(ranked.size() / 4), upper = loss_at(ranked.size() * 3 / 4);
  const double fence = upper > lower ? upper + 3 * (upper - lower) : INFINITY;
  const double scale = std::min(fence, loss_at(ranked.size() - 1)) - loss_at(0);
  std::vector<Sample> samples(std::min(ranked.size(), most_samples));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const std::size_t rank = i * ranked.size() / samples.size();
    samples[i] = {cube.encode(history[ranked[rank]].params),
                  (std::min(loss_at(rank), fence) - loss_at(0)) / scale};
  }
  fill_inactive(samples);
  std::vector<const Params*> best(std::clamp<std::size_t>(ranked.size() / 20, 3, 10));
  for (std::size_t rank = 0; rank < best.size(); ++rank) best[rank] = &history[ranked[rank]].params;

  const std::vector<double> effects = total_effects(samples);
  const double total = std::accumulate(effects.begin(), effects.end(), 0.0);
  std::vector<ParameterImportance> found;
  for (std::size_t axis = 0; axis < effects.size() && total > 0; ++axis) {
    const double importance = effects[axis] / total;
    // Where a parameter hardly matters, the best trials sit anywhere.
    found.push_back(
        {space[cube.axes()[axis].parameter].name, importance,
         importance > 0.03 ? edge_of(cube, axis, best) : ParameterImportance::Edge::none});
  }
  std::ranges::stable_sort(found, std::greater{}, &ParameterImportance::importance);
  return found;
}

}  // namespace hpsweep
