#include "sweep/policy/search/gp.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "sweep/policy/search/challenger.hpp"
#include "sweep/policy/search/maximize.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t fewest_scores = 3, most_fitted = 100, most_modelled = 256,
                      most_believed = 128;
constexpr std::int64_t results_with_own_fit = 50;
constexpr std::size_t leader_count = 4, most_relatives = 4;

// Each metric and constraint has a model, whose cost grows with the square of its trials. Past four
// models, they share the time that four would take. Returns the factor on trials and on the search.
double thoroughness(const Ranking& ranking) {
  const std::size_t models = ranking.metrics() + ranking.objective().constraints.size();
  return std::min(1.0, std::sqrt(4.0 / static_cast<double>(models)));
}

}  // namespace

GpSearch::GpSearch(Learning learning, int startup, std::int64_t budget)
    : learning_(std::move(learning)),
      startup_(startup),
      prior_strength_(static_cast<double>(std::min<std::int64_t>(budget, 100)) / 10),
      cube_(learning_.space),
      sobol_(cube_, learning_.seed),
      prior_(cube_, learning_.warm_start),
      tried_(cube_, learning_.may_repeat) {}

void GpSearch::observe(const TrialRecord& trial) {
  std::erase_if(ended_, [&](const auto& earlier) { return earlier->standing.trial == trial.id; });
  if (!trial.ended()) {
    tried_.add(running_[trial.id] = cube_.encode(trial.params));
    return;
  }
  running_.erase(trial.id);
  ended_.push_back(std::make_shared<Observation>(trial, cube_, learning_));
  tried_.add(ended_.back()->point);
  const Random random = Random(learning_.seed).fork("gp sample").fork(++results_);
  const auto modelled = std::max(
      most_fitted, static_cast<std::size_t>(most_modelled * thoroughness(learning_.ranking)));
  if (ended_.size() > modelled) thin_out(ended_, modelled * 7 / 8, random);
  if (learning_.relatives) learning_.relatives->set_observations(learning_.group, ended_);
  if (results_ < next_fit_) return;
  next_fit_ = results_ < results_with_own_fit ? 0 : results_ + results_ / 10;
  to_fit_ = ended_;
  thin_out(to_fit_, most_fitted, random);
  fitted_.clear();
}

std::optional<Params> GpSearch::suggest(TrialId trial) {
  Random random = Random(learning_.seed).fork("gp").fork(trial);
  std::vector<Point> points;
  // The other groups' results come without a word to this searcher.
  const bool did_heed = std::exchange(with_relatives_, heeds_relatives());
  if (did_heed || with_relatives_) fitted_.clear();
  if ((results_ >= startup_ || with_relatives_) && !cube_.axes().empty())
    points = candidates(random);
  if (points.empty()) points = first_points(trial, random);
  return tried_.first_open(points, random);
}

std::vector<Point> GpSearch::first_points(TrialId trial, Random& random) const {
  if (prior_.density()) return {prior_.density()->draw(random), sobol_.point(trial)};
  Point point = sobol_.point(trial);
  // Users tend to centre a range on a value that they trust.
  for (std::size_t axis = 0; trial == 0 && axis < point.size(); ++axis) {
    if (cube_.axes()[axis].ordered) point[axis] = 0.5;
  }
  return {point};
}

GaussianProcess::Data GpSearch::data_of(const Observations& observations,
                                        std::size_t output) const {
  GaussianProcess::Data data;
  for (const Axis& axis : cube_.axes()) data.ordered.push_back(axis.ordered);
  const std::vector<double> finals =
      output == 0 ? final_losses(observations) : std::vector<double>();
  for (std::size_t i = 0; i < observations.size(); ++i) {
    const Observation& observation = *observations[i];
    const double value = output == 0                          ? finals[i]
                         : output < observation.values.size() ? observation.values[output]
                         : observation.standing.failed        ? 1
                                                              : -1;
    if (!std::isfinite(value)) continue;
    data.inputs.push_back(observation.point);
    data.values.push_back(value);
  }
  return data;
}

bool GpSearch::heeds_relatives() const {
  if (!learning_.relatives || results_ >= results_with_own_fit) return false;
  std::int64_t theirs = 0;
  for (const std::size_t other : learning_.relatives->nearest_to(learning_.group))
    theirs += std::ssize(learning_.relatives->observations(other));
  return theirs > 0 && theirs + results_ >= startup_;
}

std::vector<Point> GpSearch::placed(std::vector<Point> points) const {
  if (!with_relatives_) return points;
  for (Point& point : points)
    point = learning_.relatives->placed(std::move(point), learning_.group);
  return points;
}

// Each group's losses count from its own best, since a larger model is better at every point.
GaussianProcess::Data GpSearch::data_with_relatives(std::size_t output) const {
  const Relatives& relatives = *learning_.relatives;
  GaussianProcess::Data all = data_of({}, output);
  all.ordered.insert(all.ordered.end(), relatives.ordered().begin(), relatives.ordered().end());
  const auto add = [&](const Observations& observations, std::size_t group) {
    const GaussianProcess::Data data = data_of(observations, output);
    const bool is_loss = output < learning_.ranking.metrics() && !data.values.empty();
    const double least = is_loss ? std::ranges::min(data.values) : 0;
    for (std::size_t i = 0; i < data.values.size(); ++i) {
      all.inputs.push_back(relatives.placed(data.inputs[i], group));
      all.values.push_back(std::min(data.values[i] - least, std::numeric_limits<double>::max()));
    }
  };
  add(ended_, learning_.group);
  std::vector<std::size_t> others = relatives.nearest_to(learning_.group);
  std::erase_if(others, [&](std::size_t other) { return relatives.observations(other).empty(); });
  others.resize(std::min(others.size(), most_relatives));
  for (const std::size_t other : others) {
    Observations theirs = relatives.observations(other);
    thin_out(theirs, (most_fitted - ended_.size()) / others.size(),
             Random(learning_.seed).fork(other));
    add(theirs, other);
  }
  return all;
}

std::vector<Point> GpSearch::relatives_leaders() const {
  std::vector<Point> leaders;
  for (const std::size_t other : learning_.relatives->nearest_to(learning_.group)) {
    Observations theirs = learning_.relatives->observations(other);
    sort_best_first(theirs);
    if (!theirs.empty() && !theirs.front()->standing.failed)
      leaders.push_back(theirs.front()->point);
    if (leaders.size() == 2) break;
  }
  return leaders;
}

// Whether a trial fails is modelled as a constraint. Taking a failure for a very high loss would
// distort the model beside a cliff, and wherever a trial failed by chance.
std::optional<Models> GpSearch::make_models(const std::vector<Point>& running) {
  std::vector<Point> unmeasured = running;
  for (const auto& observation : ended_) {
    if (observation->standing.failed) unmeasured.push_back(observation->point);
  }
  const std::size_t metrics = learning_.ranking.metrics();
  const std::size_t measured = metrics + learning_.ranking.objective().constraints.size();
  const bool any_failed = with_relatives_
                              ? std::ranges::count(data_with_relatives(measured).values, 1) > 0
                              : unmeasured.size() > running.size();
  Models models;
  for (std::size_t output = 0; output < measured + (any_failed ? 1 : 0); ++output) {
    const GaussianProcess::Data data =
        with_relatives_ ? data_with_relatives(output) : data_of(ended_, output);
    if (data.values.size() >= fewest_scores && !fitted_.contains(output)) {
      const GaussianProcess::Data sample = with_relatives_ ? data : data_of(to_fit_, output);
      if (sample.values.size() >= fewest_scores) fitted_[output] = GaussianProcess::fit(sample);
    }
    if (data.values.size() < fewest_scores || !fitted_.contains(output)) {
      if (output < metrics) return std::nullopt;
      continue;
    }
    using enum GaussianProcess::FarAway;
    GaussianProcess model(data, fitted_[output], placed(output < measured ? unmeasured : running),
                          output < metrics ? worst : average);
    const Warp& warp = model.warp();
    const double bound =
        output < measured ? warp.apply(0) : std::midpoint(warp.apply(-1), warp.apply(1));
    if (output < metrics) {
      models.metrics.push_back(std::move(model));
    } else {
      models.constraints.push_back({std::move(model), bound});
    }
  }
  return models;
}

std::vector<Point> GpSearch::candidates(Random& random) {
  std::vector<Point> running;
  for (auto trial = running_.rbegin(); trial != running_.rend() && running.size() < most_believed;
       ++trial) {
    running.push_back(trial->second);
  }
  const std::optional<Models> models = make_models(running);
  if (!models) return {};

  Observations ranked = ended_;
  std::erase_if(ranked, [](const auto& observation) { return observation->standing.failed; });
  sort_best_first(ranked);
  Landscape landscape{cube_, tried_};
  landscape.effort = thoroughness(learning_.ranking);
  if (const auto axis = ranked.empty()
                            ? std::nullopt
                            : draw_challenger_axis(cube_, models->metrics.size(), random)) {
    std::vector<double> options;
    for (const auto& observation : ranked) options.push_back(observation->point[*axis]);
    Observations challenger;
    for (const std::size_t rank : draw_challenger(options, random))
      challenger.push_back(ranked[rank]);
    if (!challenger.empty()) {
      landscape.pinned = axis;
      ranked = std::move(challenger);
      std::erase_if(running,
                    [&](const Point& point) { return point[*axis] != ranked[0]->point[*axis]; });
    }
  }

  std::vector<Point> incumbents = running;
  const std::size_t leaders =
      models->metrics.size() == 1 ? leader_count : std::max(leader_count, ranked.size() / 3);
  for (const auto& observation : ranked) {
    if (landscape.leaders.size() < leaders) landscape.leaders.push_back(observation->point);
    // An infinite violation is that of a trial which stopped before it reported the metric.
    const double violation = observation->standing.violation;
    if (violation == 0 || std::isinf(violation)) incumbents.push_back(observation->point);
  }
  if (with_relatives_ && !landscape.pinned)
    std::ranges::copy(relatives_leaders(), std::back_inserter(landscape.leaders));
  if (landscape.leaders.empty()) return {};
  if (ranked.empty() && running.empty()) incumbents = landscape.leaders;
  const Acquisition acquisition(*models, placed(incumbents), random);
  landscape.worth = [&](const std::vector<Point>& points) {
    std::vector<double> worth = acquisition(placed(points));
    // The prior fades as results come in (Hvarfner, arXiv:2204.11051).
    for (std::size_t i = 0; prior_.density() && i < worth.size(); ++i) {
      worth[i] += prior_strength_ / std::max<std::int64_t>(results_, 1) *
                  prior_.density()->log_density(points[i]);
    }
    return worth;
  };
  return maximize(landscape, random);
}

}  // namespace hpsweep
