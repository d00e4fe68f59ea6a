#include "sweep/policy/search/tpe.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "sweep/policy/search/challenger.hpp"

namespace hpsweep {
namespace {

constexpr double good_share = 0.1;
constexpr std::size_t most_good = 25;
constexpr double exploration = 0.1;  // The flat kernel's weight, beside 1 for all the good trials.
constexpr std::size_t candidate_count = 32;

// Kernels that have narrowed never leave their valley, so some trials jump along a single axis.
constexpr double jump_share = 0.2;
constexpr std::size_t trials_before_jumps = 25;
constexpr int jump_candidates = 8;

// A challenger may want other values than those it was tried with, so its trials jump more often.
constexpr double challenger_jump_share = 0.5;
constexpr std::size_t challenger_good = 3, most_ranks_scanned = 1000;

// The latest trials each get a kernel, and as many again stand for all the older ones.
constexpr std::size_t recent_kernels = 256;
constexpr double failure_weight = 2;
// An earlier sweep fades, and is forgotten once this many trials have ended.
constexpr double warm_start_trials = 64;
constexpr double guess_trials = 32, trust_in_guess = 0.5;
constexpr std::size_t most_elite = 100;

// The root of the mean square, over the ordered axes that both have.
double gap_between(const Point& a, const Point& b, const std::vector<Axis>& axes) {
  double sum = 0, count = 0;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const double gap = a[axis] - b[axis];
    if (!axes[axis].ordered || std::isnan(gap)) continue;
    sum += gap * gap;
    ++count;
  }
  return std::sqrt(sum / std::max(count, 1.0));
}

// Adds kernels that weigh `total` together, the better ones more if there is `favour`.
void add_ranked(std::vector<Parzen::Kernel>& kernels, const std::vector<const Point*>& ranked,
                double total, bool favour = true) {
  const auto weight = [&](std::size_t rank) {
    return favour ? std::pow(ranked.size() - rank, 2) : 1;
  };
  double sum = 0;
  for (std::size_t rank = 0; rank < ranked.size(); ++rank) sum += weight(rank);
  for (std::size_t rank = 0; rank < ranked.size(); ++rank) {
    kernels.push_back({ranked[rank], total * weight(rank) / sum});
  }
}

// Points that differ from `origin` on one of its active axes, other than the one that is `kept`.
std::vector<Point> jumps_from(Point origin, std::optional<std::size_t> kept, Random& random) {
  std::vector<std::size_t> active;
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    if (!std::isnan(origin[axis]) && axis != kept) active.push_back(axis);
  }
  for (double& x : origin) x = std::isnan(x) ? random.uniform() : x;
  std::vector<Point> jumps(jump_candidates, origin);
  if (active.empty()) return jumps;
  const std::size_t axis = active[random.below(active.size())];
  for (Point& jump : jumps) jump[axis] = random.uniform();
  return jumps;
}

}  // namespace

TpeSearch::TpeSearch(Learning learning, int startup)
    : learning_(std::move(learning)),
      startup_(startup),
      cube_(learning_.space),
      sobol_(cube_, learning_.seed),
      prior_(cube_, {}),
      tried_(cube_, learning_.may_repeat),
      guess_(cube_.guess()),
      warm_good_(cube_.encode_all(learning_.warm_start.good)),
      warm_bad_(cube_.encode_all(learning_.warm_start.bad)) {}

void TpeSearch::observe(const TrialRecord& trial) {
  if (trial.id >= std::ssize(observations_)) observations_.resize(trial.id + 1);
  auto& [point, standing] = observations_[trial.id];
  if (!trial.ended() || point.empty()) point = cube_.encode(trial.params);
  tried_.add(point);
  if (standing) {
    ranking_.erase(*standing);
    std::erase(elite_, *standing);
    standing.reset();
  }
  if (!trial.ended()) return;
  ranking_.insert(standing.emplace(learning_.standing_of(trial)));
  if (standing->losses.size() == 1) return;
  elite_.push_back(*standing);
  sort_best_first(elite_);
  elite_.resize(std::min(elite_.size(), most_elite));
}

std::optional<Params> TpeSearch::suggest(TrialId trial) {
  Random random = Random(learning_.seed).fork("tpe").fork(trial);
  if (std::ssize(ranking_) + std::ssize(warm_good_) + std::ssize(warm_bad_) >= startup_) {
    return tried_.first_open(candidates(random), random);
  }
  return tried_.first_open(
      {prior_.density() ? prior_.density()->draw(random) : sobol_.point(trial)}, random);
}

std::vector<TrialId> TpeSearch::best_trials(std::size_t most) const {
  std::vector<TrialId> best;
  const auto take = [&](const auto& standings) {
    for (const Standing& standing : standings) {
      if (best.size() == most || standing.failed) break;
      best.push_back(standing.trial);
    }
  };
  learning_.ranking.metrics() > 1 ? take(elite_) : take(ranking_);
  return best;
}

std::vector<TrialId> TpeSearch::best_of_challenger(std::size_t axis, Random& random) const {
  const std::vector<TrialId> ranked = best_trials(most_ranks_scanned);
  std::vector<double> options;
  options.reserve(ranked.size());
  for (const TrialId trial : ranked) options.push_back(observations_[trial].point[axis]);
  std::vector<TrialId> best;
  for (const std::size_t rank : draw_challenger(options, random)) {
    if (best.size() < challenger_good) best.push_back(ranked[rank]);
  }
  return best;
}

double TpeSearch::trust_in_warm_start() const {
  if (warm_good_.empty()) return 0;
  return std::pow(std::max(0.0, 1 - ranking_.size() / warm_start_trials), 2);
}

TpeSearch::Kernels TpeSearch::good_kernels(const std::vector<TrialId>& best) const {
  const double trust = trust_in_warm_start();
  std::vector<const Point*> own(best.size()), earlier(warm_good_.size());
  for (std::size_t i = 0; i < own.size(); ++i) own[i] = &observations_[best[i]].point;
  for (std::size_t i = 0; i < earlier.size(); ++i) earlier[i] = &warm_good_[i];
  Kernels kernels{{nullptr, exploration}};
  // No member of a front is better than another.
  add_ranked(kernels, own, 1 - trust, learning_.ranking.metrics() == 1);
  if (guess_ && ranking_.size() < guess_trials) {
    kernels.push_back({&*guess_, trust_in_guess * (1 - ranking_.size() / guess_trials)});
  }
  if (trust > 0) add_ranked(kernels, earlier, trust);
  return kernels;
}

TpeSearch::Kernels TpeSearch::bad_kernels(const std::vector<TrialId>& best) const {
  Kernels kernels{{nullptr, 1}};
  const auto add = [&](std::size_t trial, double weight) {
    if (std::ranges::count(best, static_cast<TrialId>(trial)) > 0) return;
    const auto& [point, standing] = observations_[trial];
    if (point.size() != cube_.axes().size()) return;  // It was never observed.
    // Trials are sparse far from the best one. Narrow kernels there would leave gaps between them,
    // which would look unexplored.
    const double reach =
        !standing || best.empty()
            ? 0
            : 0.3 * gap_between(point, observations_[best.front()].point, cube_.axes());
    kernels.push_back(
        {&point, standing && standing->failed ? weight * failure_weight : weight, reach});
  };
  const std::size_t older = observations_.size() - std::min(observations_.size(), recent_kernels);
  const std::size_t stride = older / recent_kernels + 1;
  // The offset moves, so that every old trial has its turn.
  for (std::size_t trial = older % stride; trial < older; trial += stride) add(trial, stride);
  for (std::size_t trial = older; trial < observations_.size(); ++trial) add(trial, 1);
  if (const double trust = trust_in_warm_start(); trust > 0) {
    for (const Point& point : warm_bad_) kernels.push_back({&point, trust});
  }
  return kernels;
}

// Kernels are narrow along an axis on which the good trials agree.
std::vector<Parzen::Width> TpeSearch::widths(const Kernels& good) const {
  const double trials =
      1 + ranking_.size() + trust_in_warm_start() * (warm_good_.size() + warm_bad_.size());
  std::vector<Parzen::Width> widths;
  for (std::size_t axis = 0; axis < cube_.axes().size(); ++axis) {
    Moments moments;
    for (const auto& kernel : good) {
      if (kernel.centre) moments.add((*kernel.centre)[axis]);
    }
    // A few trials agree by chance, so their spread is padded.
    const double spread = std::hypot(moments.deviation(), 0.3 / (moments.count() + 1));
    const auto cells = static_cast<double>(cube_.axes()[axis].cells);
    const double reach_of_next_cell = cells > 0 ? 0.4 / cells : 0;
    widths.push_back({std::min(0.5, std::max({spread, 2 / trials, reach_of_next_cell})),
                      std::min(0.9, 0.1 + cells / (cells + moments.count() + 1))});
  }
  return widths;
}

std::vector<Point> TpeSearch::candidates(Random& random) const {
  std::optional<std::size_t> fork =
      draw_challenger_axis(cube_, learning_.ranking.metrics(), random);
  const auto challenger = fork ? best_of_challenger(*fork, random) : std::vector<TrialId>{};
  if (challenger.empty()) fork.reset();
  const auto good_count = static_cast<std::size_t>(std::ceil(good_share * ranking_.size()));
  const std::vector<TrialId> best =
      challenger.empty() ? best_trials(std::min(good_count, most_good)) : challenger;
  const Kernels kernels = good_kernels(best);
  const auto reach = widths(kernels);
  const Parzen good(cube_.axes(), kernels, reach), bad(cube_.axes(), bad_kernels(best), reach);

  std::multimap<double, Point> by_cost;
  const bool may_jump =
      !challenger.empty() || (ranking_.size() >= trials_before_jumps && !best.empty());
  if (may_jump && random.uniform() < (challenger.empty() ? jump_share : challenger_jump_share)) {
    for (const Point& point : jumps_from(observations_[best.front()].point, fork, random)) {
      const Point snapped = cube_.snap(point);
      if (tried_.is_open(snapped)) by_cost.emplace(bad.log_density(snapped), point);
    }
  }
  const std::size_t draws = by_cost.empty() ? candidate_count : 0;
  for (std::size_t i = 0; by_cost.size() < draws && i < 10 * draws; ++i) {
    Point point = good.draw(random);
    if (fork) point[*fork] = observations_[challenger.front()].point[*fork];
    if (!cube_.allows(point)) continue;
    const Point snapped = cube_.snap(point);
    by_cost.emplace(bad.log_density(snapped) - good.log_density(snapped), point);
  }
  std::vector<Point> ranked;
  ranked.reserve(by_cost.size());
  for (auto& entry : by_cost) ranked.push_back(std::move(entry.second));
  return ranked;
}

}  // namespace hpsweep
