#include "sweep/search/tpe.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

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

// A branch with parameters of its own may be the best once they are tuned, so some trials tune one
// that is behind.
constexpr double rival_share = 0.3;
constexpr std::size_t rival_good = 3, most_ranks_scanned = 1000;

// The latest trials each get a kernel, and as many again stand for all the older ones.
constexpr std::size_t recent_kernels = 256;
constexpr double failure_weight = 2;
// An earlier sweep fades, and is forgotten once this many trials have ended.
constexpr double warm_start_trials = 64;
constexpr int random_attempts = 64;

std::uint64_t fingerprint(const Point& point) {
  Random hash(0);
  for (const double x : point) hash = hash.fork(std::bit_cast<std::uint64_t>(x >= 0 ? x : -1));
  return hash.next();
}

// Adds kernels that weigh `total` together, the better ones more.
void add_ranked(std::vector<Parzen::Kernel>& kernels, const std::vector<const Point*>& ranked,
                double total) {
  const auto weight = [&](std::size_t rank) { return std::pow(ranked.size() - rank, 2); };
  double sum = 0;
  for (std::size_t rank = 0; rank < ranked.size(); ++rank) sum += weight(rank);
  for (std::size_t rank = 0; rank < ranked.size(); ++rank) {
    kernels.push_back({ranked[rank], total * weight(rank) / sum});
  }
}

// Points that differ from `origin` on one of its active axes.
std::vector<Point> jumps_from(Point origin, Random& random) {
  std::vector<std::size_t> active;
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    if (!std::isnan(origin[axis])) active.push_back(axis);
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
      sobol_(learning_.space, learning_.seed),
      warm_good_(cube_.encode_all(learning_.warm_start.good)),
      warm_bad_(cube_.encode_all(learning_.warm_start.bad)) {
  for (std::size_t axis = 0; axis < cube_.axes().size(); ++axis) {
    const std::string& name = cube_.space()[cube_.axes()[axis].parameter].name;
    const bool forks = std::ranges::any_of(cube_.space(), [&](const Parameter& parameter) {
      return std::ranges::count(parameter.when, name, &Condition::parent) > 0;
    });
    if (forks && !cube_.axes()[axis].ordered) forks_.push_back(axis);
  }
}

void TpeSearch::observe(const TrialRecord& trial) {
  if (trial.id >= std::ssize(observations_)) {
    const Point point = cube_.encode(trial.params);
    fingerprints_.insert(fingerprint(point));
    observations_.resize(trial.id + 1, {point});
  }
  auto& standing = observations_[trial.id].standing;
  if (standing) ranking_.erase(*standing);
  standing.reset();
  if (trial.ended()) ranking_.insert(standing.emplace(learning_.standing_of(trial)));
}

std::optional<Params> TpeSearch::suggest(TrialId trial) {
  Random random = Random(learning_.seed).fork("tpe").fork(trial);
  const bool informed =
      std::ssize(ranking_) + std::ssize(warm_good_) + std::ssize(warm_bad_) >= startup_;
  const std::vector<Point> ranked =
      informed ? candidates(random) : std::vector<Point>{sobol_.point(trial)};
  for (const Point& point : ranked) {
    Params params = cube_.decode(point);
    if (!tried(cube_.encode(params))) return params;
  }
  return any_untried(random).value_or(cube_.decode(ranked.front()));
}

std::vector<TrialId> TpeSearch::best_trials() const {
  const auto share = static_cast<std::size_t>(std::ceil(good_share * ranking_.size()));
  std::vector<TrialId> best;
  for (const Standing& standing : ranking_) {
    if (best.size() == std::min(share, most_good) || !standing.scored()) break;
    best.push_back(standing.trial);
  }
  return best;
}

// The best trials of the runner-up among an axis's options, or with halving odds of one behind it.
std::vector<TrialId> TpeSearch::best_of_rival(std::size_t axis, Random& random) const {
  std::vector<double> options;
  std::map<double, std::vector<TrialId>> best;
  for (std::size_t scanned = 0; const Standing& standing : ranking_) {
    if (!standing.scored() || ++scanned > most_ranks_scanned) break;
    const double option = observations_[standing.trial].point[axis];
    if (std::isnan(option)) continue;
    if (best[option].empty()) options.push_back(option);
    if (best[option].size() < rival_good) best[option].push_back(standing.trial);
  }
  if (options.size() < 2) return {};
  std::size_t place = 1;
  while (place + 1 < options.size() && random.below(2) == 0) ++place;
  return best[options[place]];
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
  add_ranked(kernels, own, 1 - trust);
  if (trust > 0) add_ranked(kernels, earlier, trust);
  return kernels;
}

TpeSearch::Kernels TpeSearch::bad_kernels(const std::vector<TrialId>& best) const {
  Kernels kernels{{nullptr, 1}};
  const auto add = [&](std::size_t trial, double weight) {
    if (std::ranges::count(best, static_cast<TrialId>(trial)) > 0) return;
    const auto& [point, standing] = observations_[trial];
    kernels.push_back({&point, standing && !standing->scored() ? weight * failure_weight : weight});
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
  const std::size_t fork = forks_.empty() ? 0 : forks_[random.below(forks_.size())];
  const auto rival = !forks_.empty() && random.uniform() < rival_share ? best_of_rival(fork, random)
                                                                       : std::vector<TrialId>{};
  const std::vector<TrialId> best = rival.empty() ? best_trials() : rival;
  const Kernels kernels = good_kernels(best);
  const auto reach = widths(kernels);
  const Parzen good(cube_.axes(), kernels, reach), bad(cube_.axes(), bad_kernels(best), reach);

  std::multimap<double, Point> by_cost;
  const bool may_jump = ranking_.size() >= trials_before_jumps && !best.empty() && rival.empty();
  if (may_jump && random.uniform() < jump_share) {
    for (const Point& point : jumps_from(observations_[best.front()].point, random)) {
      const Point snapped = cube_.snap(point);
      if (!tried(snapped)) by_cost.emplace(bad.log_density(snapped), point);
    }
  }
  const std::size_t draws = by_cost.empty() ? candidate_count : 0;
  for (std::size_t i = 0; i < draws; ++i) {
    Point point = good.draw(random);
    if (!rival.empty()) point[fork] = observations_[rival.front()].point[fork];
    const Point snapped = cube_.snap(point);
    by_cost.emplace(bad.log_density(snapped) - good.log_density(snapped), point);
  }
  std::vector<Point> ranked;
  ranked.reserve(by_cost.size());
  for (auto& entry : by_cost) ranked.push_back(std::move(entry.second));
  return ranked;
}

bool TpeSearch::tried(const Point& snapped) const {
  return fingerprints_.contains(fingerprint(snapped));
}

std::optional<Params> TpeSearch::any_untried(Random& random) {
  for (int attempt = 0; attempt < random_attempts; ++attempt) {
    Params params = sample(cube_.space(), Random(random.next()));
    if (!tried(cube_.encode(params))) return params;
  }
  if (std::ranges::count(cube_.axes(), 0U, &Axis::cells) > 0) return std::nullopt;
  if (!grid_) {
    grid_.emplace(cube_.space());
    grid_size_ = GridSearch::count(cube_.space(), most_trials + 1);
  }
  for (; grid_position_ < grid_size_; ++grid_position_) {
    Params params = *grid_->suggest(grid_position_);
    if (!tried(cube_.encode(params))) return params;
  }
  return std::nullopt;
}

}  // namespace hpsweep
