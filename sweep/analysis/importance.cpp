#include "sweep/analysis/importance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "sweep/analysis/outcomes.hpp"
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

// A sweep's best few, or with groups the winner of each, since each has its own best point.
std::vector<std::vector<const Params*>> best_by_group(const History& history,
                                                      const std::vector<TrialId>& ranked) {
  const std::size_t most =
      history.objective().group_by.empty() ? std::clamp<std::size_t>(ranked.size() / 20, 3, 10) : 1;
  std::vector<std::vector<const Params*>> bests(history.groups().size());
  for (const TrialId id : ranked) {
    if (auto& best = bests[history[id].group]; best.size() < most)
      best.push_back(&history[id].params);
  }
  std::erase(bests, std::vector<const Params*>());
  return bests;
}

// One for each axis, or none if the losses are all equal.
std::vector<double> shares_of(const Cube& cube, const History& history,
                              std::span<const Outcome> outcomes) {
  std::vector<Outcome> ranked(outcomes.begin(), outcomes.end());
  std::ranges::stable_sort(ranked, {}, &Outcome::loss);
  std::vector<double> losses(ranked.size());
  std::ranges::transform(ranked, losses.begin(), &Outcome::loss);
  // A few trials that diverged would account for all the variance.
  const double fence = outlier_fence(losses);
  const double scale = std::min(fence, losses.back()) - losses.front();
  if (scale == 0) return {};
  std::vector<Sample> samples(std::min(ranked.size(), most_samples));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const Outcome& outcome = ranked[i * ranked.size() / samples.size()];
    samples[i] = {cube.encode(history[outcome.trial].params),
                  (std::min(outcome.loss, fence) - losses.front()) / scale};
  }
  fill_inactive(samples);
  std::vector<double> effects = total_effects(samples);
  const double total = std::accumulate(effects.begin(), effects.end(), 0.0);
  if (total == 0) return {};
  for (double& effect : effects) effect /= total;
  return effects;
}

// Each group's losses run from 0 to about 1, and its progress up to 1. Otherwise the differences
// between the groups would be all that counts.
std::optional<std::vector<Outcome>> outcomes_within_groups(const History& history) {
  if (history.objective().group_by.empty()) return final_outcomes(history, 0);
  std::vector<Outcome> all;
  for (int group = 0; group < history.groups().size(); ++group) {
    const auto outcomes = final_outcomes(history, group);
    if (!outcomes) return std::nullopt;
    if (outcomes->size() < 2) continue;
    std::vector<double> losses;
    for (const Outcome& outcome : *outcomes) losses.push_back(outcome.loss);
    const auto [least, most] = std::ranges::minmax(losses);
    const double span = std::min(most, outlier_fence(losses)) - least;
    for (const auto& [trial, loss, known_up_to] : *outcomes) {
      all.push_back({trial, span > 0 ? (loss - least) / span : 0,
                     known_up_to / std::max(history[outcomes->front().trial].progress(), 1e-30)});
    }
  }
  std::ranges::stable_sort(all, std::greater{}, &Outcome::known_up_to);
  return all;
}

// A scheduler may stop every trial that has some value, such as a long warm-up. The order of the
// others then holds, and yet says nothing of that value. So an important parameter must also
// matter among the trials that went further. Returns the axis of one that does not.
std::optional<std::size_t> unconfirmed_axis(const Cube& cube, const History& history,
                                            std::span<const Outcome> outcomes,
                                            const std::vector<double>& shares) {
  constexpr double important = 0.2, least_part = 0.25;
  constexpr std::size_t enough_for_shares = 12;
  for (std::size_t count = 1, checked = 0; count < outcomes.size(); ++count) {
    if (outcomes[count].known_up_to == outcomes[count - 1].known_up_to || count < 2 * checked)
      continue;
    checked = count;
    std::vector<double> later = shares_of(cube, history, outcomes.first(count));
    later.resize(shares.size());
    for (std::size_t axis = 0; axis < shares.size(); ++axis) {
      if (std::ranges::count(history.objective().group_by,
                             cube.space()[cube.axes()[axis].parameter].name) > 0)
        continue;
      const double least = count < enough_for_shares ? 0 : least_part * shares[axis];
      if (shares[axis] >= important && later[axis] <= least) return axis;
    }
  }
  return std::nullopt;
}

}  // namespace

Importances parameter_importances(const Config& config, const History& history) {
  const auto none = [](std::string why) { return Importances{.why_none = std::move(why)}; };
  constexpr auto too_few =
      "This needs at least ten configurations, three for each parameter, with scores that differ.";
  constexpr auto remedy = "A larger scheduler.grace, or more trials, may settle it.";
  if (config.scheduler.changes_params)
    return none("The parameters changed during training, so this cannot be measured.");
  const Cube cube(config.space);
  std::vector<TrialId> ranked = history.best(history.size());
  std::erase_if(ranked, [&](TrialId id) { return !history[id].ended() && !history[id].parked(); });
  if (cube.axes().empty() || !has_enough_configurations(cube, history, ranked))
    return none(too_few);
  const auto outcomes = outcomes_within_groups(history);
  if (!outcomes) {
    return none(fmt::format(
        "Many trials were stopped early, and those that went on do not show that an early score "
        "foretells the final one. {}",
        remedy));
  }
  const std::vector<double> shares =
      outcomes->empty() ? std::vector<double>() : shares_of(cube, history, *outcomes);
  if (shares.empty()) return none(too_few);
  const auto name_of = [&](std::size_t axis) {
    return config.space[cube.axes()[axis].parameter].name;
  };
  if (const auto axis = unconfirmed_axis(cube, history, *outcomes, shares)) {
    return none(fmt::format(
        "Many trials were stopped early for their {}, and those that went on do not show that it "
        "still matters at the end. {}",
        name_of(*axis), remedy));
  }

  const std::vector<std::string>& group_by = config.objective.group_by;
  const auto is_grouping = [&](std::size_t axis) {
    return std::ranges::count(group_by, name_of(axis)) > 0;
  };
  double total = 0;
  for (std::size_t axis = 0; axis < shares.size(); ++axis)
    total += is_grouping(axis) ? 0 : shares[axis];
  if (total == 0) return none(too_few);
  const std::vector<std::vector<const Params*>> bests = best_by_group(history, ranked);
  Importances found;
  for (std::size_t axis = 0; axis < shares.size(); ++axis) {
    if (is_grouping(axis)) continue;
    auto& [name, importance, edge] = found.shares.emplace_back(name_of(axis), shares[axis] / total);
    // Where a parameter hardly matters, the best trials sit anywhere.
    for (const auto& best : bests) {
      if (importance > 0.03 && edge == ParameterImportance::Edge::none)
        edge = edge_of(cube, axis, best);
    }
  }
  std::ranges::stable_sort(found.shares, std::greater{}, &ParameterImportance::importance);
  return found;
}

}  // namespace hpsweep
