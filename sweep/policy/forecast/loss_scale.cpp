#include "sweep/policy/forecast/loss_scale.hpp"

#include <algorithm>
#include <cmath>

namespace hpsweep {
namespace {

constexpr double level_floor = 0.04, rank_weight = 0.3, farthest = 8;
constexpr std::size_t most_compared = 128;

}  // namespace

LossScale::LossScale(const std::vector<const Course*>& courses, bool scalar) : scalar_(scalar) {
  std::vector<const Losses*> all;
  std::vector<double> early;
  for (const Course* course : courses) {
    for (const Losses& reading : course->readings) all.push_back(&reading);
    if (!course->readings.empty() && std::isfinite(course->readings[0].first))
      early.push_back(course->readings[0].first);
  }
  if (!scalar_) {
    const std::size_t count = std::min(all.size(), most_compared);
    for (std::size_t i = 0; i < count; ++i) sample_.push_back(*all[i * all.size() / count]);
    return;
  }
  for (const Losses* reading : all) sorted_.push_back(reading->first);
  std::ranges::sort(sorted_);
  std::ranges::sort(early);
  const auto above = std::find_if(early.begin() + std::ssize(early) / 2, early.end(),
                                  [&](double loss) { return loss / 2 > sorted_[0] / 2; });
  // Losses are halved before they are subtracted, so that no difference overflows.
  if (above != early.end()) unit_ = *above / 2 - sorted_[0] / 2;
}

double LossScale::least_level() { return std::log(level_floor); }

double LossScale::level(const Losses& losses) const {
  const auto share = [](std::ptrdiff_t count, const auto& all) {
    return static_cast<double>(count) / static_cast<double>(std::max<std::size_t>(all.size(), 1));
  };
  double rank = 1, distance = farthest;
  if (std::isfinite(losses.first) && scalar_) {
    rank = share(std::ranges::lower_bound(sorted_, losses.first) - sorted_.begin(), sorted_);
    distance = rank == 0 ? 0 : std::min((losses.first / 2 - sorted_[0] / 2) / unit_, farthest);
  } else if (std::isfinite(losses.first)) {
    const auto is_better = [&](const Losses& other) { return dominates(other, losses); };
    distance = rank = share(std::ranges::count_if(sample_, is_better), sample_);
  }
  return std::log(level_floor + std::lerp(distance, rank, rank_weight));
}

std::vector<double> LossScale::levels(const Course& course) const {
  constexpr double usual_step = 0.3;
  std::vector<double> levels(course.first_rung);
  for (const Losses& reading : course.readings) levels.push_back(level(reading));
  const double worst = level(INFINITY);
  for (std::size_t rung = course.first_rung; rung-- > 0;)
    levels[rung] = std::min(levels[rung + 1] + usual_step, worst);
  return levels;
}

}  // namespace hpsweep
