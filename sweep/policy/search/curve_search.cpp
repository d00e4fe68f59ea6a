#include "sweep/policy/search/curve_search.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "sweep/policy/search/earlier.hpp"
#include "sweep/policy/search/maximize.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t fewest_curves = 3, most_at_a_rung = 64, most_remembered = 384,
                      most_running = 64;
constexpr int candidates_of_each_kind = 64, most_taken = 8;
constexpr std::size_t curve_leaders = 2;
constexpr double mutant_step = 0.25;
constexpr double prior_curves = 10;  // A guess or a warm start counts as much as this many trials.

bool has_ended(const Course& course) {
  return course.state != TrialState::running && course.state != TrialState::paused;
}

// The best half, and a fixed sample of the others.
void thin_out_rung(std::vector<std::size_t>& members, std::size_t rung,
                   const std::vector<Chain::Curve>& curves, const std::vector<TrialId>& ids) {
  if (members.size() <= most_at_a_rung) return;
  std::ranges::stable_sort(members, {}, [&](std::size_t i) { return curves[i].levels[rung]; });
  std::ranges::sort(members.begin() + most_at_a_rung / 2, members.end(), {},
                    [&](std::size_t i) { return Random(ids[i]).next(); });
  members.resize(most_at_a_rung);
}

}  // namespace

CurveSearch::CurveSearch(Learning learning, Proposer proposer, TrialId startup,
                         std::unique_ptr<Searcher> other)
    : learning_(std::move(learning)),
      proposer_(proposer),
      startup_(startup),
      other_(std::move(other)),
      cube_(std::make_shared<Cube>(learning_.space)) {
  if (proposer_ != Proposer::model) return;
  prior_.emplace(*cube_, learning_.warm_start);
  tried_.emplace(*cube_, false);
}

void CurveSearch::change_space(const Space& space) {
  other_->change_space(space);
  cube_ = std::make_shared<Cube>(space);
  for (auto& [id, trial] : trials_) trial.point = point_of(trial.params);
  fit_.reset();
  fitted_.clear();
  is_stale_ = true;
}

std::optional<Point> CurveSearch::point_of(const Params& params) const {
  const auto point = as_point_of(cube_->space(), params);
  return point ? std::optional(cube_->encode(*point)) : std::nullopt;
}

void CurveSearch::observe(const TrialRecord& trial) {
  other_->observe(trial);
  const auto [entry, is_new] = trials_.try_emplace(trial.id);
  Trial& known = entry->second;
  known.params = trial.offered();
  known.point = trial.copies.empty() ? point_of(known.params) : std::nullopt;
  known.is_unstoppable = known.is_unstoppable || audits_.erase(trial.id) > 0;
  if (!known.point) return;
  if (tried_) tried_->add(*known.point);
  if (is_new && !is_stale_ && outlook_) crowd_candidates({*known.point});
}

void CurveSearch::follow(const CourseNews& news) {
  is_stale_ = is_stale_ || !news.courses.empty();
  rungs_ = news.rungs;
  spent_ = news.spent;
  starting_cost_ = news.starting_cost;
  audits_.insert(news.audits.begin(), news.audits.end());
  for (const auto& [id, course] : news.courses) {
    Trial& trial = trials_[id];
    trial.course = course;
    changes_ += std::ssize(course.readings) > 0 ? 1 : 0;
  }
}

// With one rung there is no curve, and the other searcher models single scores better.
bool CurveSearch::proposes() const {
  const auto has_ended_without_curve = [](const Trial& it) {
    return it.course.state == TrialState::completed;
  };
  if (proposer_ != Proposer::model || cube_->axes().empty()) return false;
  return rungs_.empty() ? std::ranges::none_of(std::views::values(trials_), has_ended_without_curve)
                        : rungs_.size() > 1;
}

std::vector<Point> CurveSearch::running_points() const {
  std::vector<Point> points;
  for (const auto& [id, trial] : std::views::reverse(trials_)) {
    if (trial.point && !has_ended(trial.course) && points.size() < most_running)
      points.push_back(*trial.point);
  }
  return points;
}

Chain::Data CurveSearch::gather(const LossScale& scale, std::vector<TrialId>& ids) const {
  Chain::Data data;
  for (const Axis& axis : cube_->axes()) data.ordered.push_back(axis.ordered);
  data.members.resize(rungs_.size());
  for (const auto& [id, trial] : trials_) {
    if (!trial.point || trial.course.readings.empty()) continue;
    for (std::size_t rung = 0; rung < trial.course.rungs_passed(); ++rung)
      data.members[rung].push_back(ids.size());
    ids.push_back(id);
    data.curves.push_back({*trial.point, scale.levels(trial.course)});
  }
  for (std::size_t rung = 0; rung < rungs_.size(); ++rung)
    thin_out_rung(data.members[rung], rung, data.curves, ids);
  return data;
}

// Of the trials that have ended, it keeps those that the model uses, and the latest others.
void CurveSearch::forget_all_but(const Chain::Data& data, const std::vector<TrialId>& ids) {
  if (trials_.size() <= most_remembered) return;
  std::set<TrialId> used;
  for (const std::size_t member : std::views::join(data.members)) used.insert(ids[member]);
  for (auto it = trials_.begin(); it != trials_.end() && trials_.size() > most_remembered;)
    it = has_ended(it->second.course) && !used.contains(it->first) ? trials_.erase(it) : ++it;
}

void CurveSearch::fit(const Chain::Data& data) {
  if (!fit_ && (changes_ >= next_fit_ || fitted_.empty())) {
    fit_.emplace(data.ordered);
    next_fit_ = changes_ + changes_ * 3 / 10 + 1;
  }
  if (!fit_) return;
  // A step's cost grows with the square of each rung's members.
  std::size_t pairs = 0;
  for (const auto& members : data.members) pairs += members.size() * members.size();
  for (std::size_t done = 0; !fit_->is_done() && done < 2 * most_at_a_rung * most_at_a_rung;
       done += pairs)
    fit_->step(data);
  if (fit_->is_done() || fitted_.empty()) fitted_ = fit_->hyperparameters();
  if (fit_->is_done()) fit_.reset();
}

void CurveSearch::think() {
  if (!std::exchange(is_stale_, false)) return;
  outlook_.reset();
  std::vector<const Course*> courses;
  for (const auto& [id, trial] : trials_) {
    if (trial.point && !trial.course.readings.empty()) courses.push_back(&trial.course);
  }
  if (courses.size() < fewest_curves || rungs_.size() < 2 || cube_->axes().empty()) return;
  const Objective& objective = learning_.ranking.objective();
  LossScale scale(courses, objective.scalar());
  std::vector<TrialId> ids;
  const Chain::Data data = gather(scale, ids);
  fit(data);
  outlook_ = {.scale = std::move(scale),
              .chain = Chain(data, fitted_),
              .encode = [cube = cube_](const Params& params) { return cube->encode(params); },
              .rungs = rungs_,
              .spent = spent_,
              .starting_cost = starting_cost_,
              .best_level = LossScale::least_level()};

  // A trial that still runs counts with the level that it is expected to reach.
  std::vector<std::pair<double, const Point*>> standings;
  std::vector<Chain::Curve> running;
  double best_completed = INFINITY;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const Chain::Curve& curve = data.curves[i];
    const Course& course = trials_.at(ids[i]).course;
    if (course.state == TrialState::completed)
      best_completed = std::min(best_completed, curve.levels.back());
    if (!has_ended(course) && running.size() < most_running) {
      running.push_back(curve);
    } else {
      standings.emplace_back(curve.levels.back(), &curve.input);
    }
  }
  for (auto curve = running.begin(); const auto& forecast : outlook_->chain.forecast(running))
    standings.emplace_back(forecast.mean, &curve++->input);
  std::ranges::stable_sort(standings, {}, [](const auto& it) { return it.first; });
  leaders_.clear();
  for (const auto& [level, point] : standings | std::views::take(curve_leaders))
    leaders_.push_back(*point);
  // Where the last epoch counts, a low loss on the way is no result.
  if (!objective.best_epoch && std::isfinite(best_completed)) outlook_->best_level = best_completed;
  forget_all_but(data, ids);
  draw_candidates();
}

// Users tend to choose a range so that its ends are too far.
Point CurveSearch::draw(Random& random) const {
  if (prior_ && prior_->density() && random.below(2) == 0) return prior_->density()->draw(random);
  Point point;
  for (const Axis& axis : cube_->axes()) {
    const double x = random.uniform();
    point.push_back(axis.ordered && proposer_ != Proposer::blind ? (x + random.uniform()) / 2 : x);
  }
  return point;
}

void CurveSearch::draw_candidates() {
  Random random = Random(learning_.seed).fork("candidates").fork(changes_).fork(++draws_);
  candidates_.clear();
  const auto offer = [&](Point point) {
    point = cube_->snap(std::move(point));
    if (tried_ ? tried_->is_open(point) : cube_->allows(point))
      candidates_.push_back({std::move(point)});
  };
  for (int i = 0; i < candidates_of_each_kind; ++i) {
    offer(draw(random));
    if (proposer_ != Proposer::blind)
      offer(mutate(*cube_, leaders_[i % leaders_.size()], mutant_step, random));
  }
  worths_.clear();
  const std::vector<Chain::Forecast> forecasts = outlook_->chain.forecast(candidates_);
  for (std::size_t i = 0; i < candidates_.size(); ++i)
    worths_.push_back(outlook_->worth(candidates_[i], forecasts[i]));
  if (proposer_ != Proposer::blind) crowd_candidates(running_points());
  taken_ = 0;
}

void CurveSearch::crowd_candidates(const std::vector<Point>& points) {
  if (proposer_ == Proposer::blind) return;
  for (auto worth = worths_.begin(); const double it : outlook_->chain.novelty(candidates_, points))
    *worth++ += it;
}

std::shared_ptr<const Outlook> CurveSearch::outlook() {
  think();
  if (!outlook_) return nullptr;
  const double most = worths_.empty() ? -HUGE_VAL : std::ranges::max(worths_);
  outlook_->newcomer_worth = most;
  if (proposer_ == Proposer::blind && !worths_.empty()) {
    double sum = 0;
    for (const double worth : worths_) sum += std::exp(worth - most);
    outlook_->newcomer_worth += std::log(sum / static_cast<double>(worths_.size()));
  }
  return std::make_shared<Outlook>(*outlook_);
}

// The one that is farthest from all trials, or from those that are trained to their end.
Point CurveSearch::farthest(std::vector<Point> points, bool from_all) const {
  const auto clearance = [&](const Point& point) {
    double least = INFINITY;
    for (const auto& [id, trial] : trials_) {
      const bool is_whole = trial.is_unstoppable || trial.course.state == TrialState::completed;
      if (!trial.point || !(from_all || is_whole)) continue;
      double distance = 0;
      // No axis counts for much, so that the points differ on each. std::fmin passes over NaN.
      for (std::size_t axis = 0; axis < point.size(); ++axis)
        distance += std::fmin(std::abs(point[axis] - (*trial.point)[axis]), 0.2);
      least = std::min(least, distance);
    }
    return least;
  };
  return std::ranges::max(points, {}, clearance);
}

std::vector<Point> CurveSearch::opening(TrialId trial, Random& random) const {
  if (prior_->density()) return {prior_->density()->draw(random)};
  std::vector<Point> points(4);
  for (Point& point : points) point = draw(random);
  if (trial > 0) return {farthest(std::move(points), true)};
  // Users tend to centre a range on a value that they trust.
  for (std::size_t axis = 0; axis < points[0].size(); ++axis) {
    if (cube_->axes()[axis].ordered) points[0][axis] = 0.5;
  }
  return {points[0]};
}

// It may repeat a trial that was stopped, whose later epochs nobody has seen.
std::optional<Params> CurveSearch::audit(Random& random) const {
  std::vector<Point> points(4);
  for (Point& point : points) point = cube_->snap(draw(random));
  Point point = farthest(std::move(points), false);
  const auto is_same = [&](const Trial& it) {
    return it.point && it.course.state != TrialState::stopped && is_same_point(*it.point, point);
  };
  if (std::ranges::any_of(std::views::values(trials_), is_same)) return std::nullopt;
  return cube_->allows(point) ? std::optional(cube_->decode(point)) : std::nullopt;
}

// Once every point has been tried: the most promising of those that have only been stopped.
std::optional<Params> CurveSearch::second_chance() {
  std::vector<const Trial*> stopped;
  std::vector<Chain::Curve> curves;
  for (const auto& [id, trial] : trials_) {
    const auto is_repeat = [&](const Trial& other) {
      return &other != &trial && other.point && is_same_point(*other.point, *trial.point);
    };
    if (!outlook_ || !trial.point || trial.course.state != TrialState::stopped ||
        trial.course.readings.empty() || trial.course.rungs_passed() == rungs_.size() ||
        std::ranges::any_of(std::views::values(trials_), is_repeat))
      continue;
    stopped.push_back(&trial);
    curves.push_back({*trial.point, outlook_->scale.levels(trial.course)});
  }
  if (stopped.empty()) return std::nullopt;
  const std::vector<Chain::Forecast> forecasts = outlook_->chain.forecast(curves);
  const auto best = std::ranges::min_element(forecasts, {}, &Chain::Forecast::mean);
  Point point = *stopped[best - forecasts.begin()]->point;
  // A trial from before a change may lack a parameter.
  std::ranges::replace_if(point, [](double x) { return std::isnan(x); }, 0.5);
  return cube_->allows(point) ? std::optional(cube_->decode(point)) : std::nullopt;
}

std::optional<Params> CurveSearch::suggest(TrialId trial) {
  if (!proposes()) return other_->suggest(trial);
  Random random = Random(learning_.seed).fork("curves").fork(trial);
  if (auto params = audits_.contains(trial) ? audit(random) : std::nullopt) return params;
  think();
  if (!outlook_ || trial < startup_) return tried_->first_open(opening(trial, random), random);
  if (++taken_ > most_taken) draw_candidates();

  std::vector<std::pair<double, std::size_t>> order;
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    const Parzen* density = prior_->density();
    // The prior fades as results come in (Hvarfner, arXiv:2204.11051).
    const double weight = prior_curves / (prior_curves + static_cast<double>(trial));
    order.emplace_back(
        worths_[i] + (density ? weight * density->log_density(candidates_[i].input) : 0), i);
  }
  std::ranges::sort(order, std::greater<>());
  std::vector<Point> points;
  for (const auto& [worth, i] : order | std::views::take(most_taken + 1))
    points.push_back(candidates_[i].input);
  auto params = tried_->first_open(points, random);
  return params ? params : second_chance();
}

}  // namespace hpsweep
