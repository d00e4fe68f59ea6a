#include "sweep/policy/schedule/median.hpp"

#include <algorithm>
#include <iterator>
#include <span>

namespace hpsweep {

std::optional<double> MedianStopping::Curve::average(double from, double to) const {
  const auto first = std::ranges::lower_bound(points, from, {}, &Point::progress);
  const auto after = std::ranges::upper_bound(points, to, {}, &Point::progress);
  if (after == points.begin() || points.back().progress < to) return std::nullopt;
  const Point& last = *std::prev(after);
  if (first < after) {
    const double sum_before = first == points.begin() ? 0 : std::prev(first)->sum;
    return (last.sum - sum_before) / static_cast<double>(after - first);
  }
  return std::lerp(last.loss, after->loss,
                   (to - last.progress) / (after->progress - last.progress));
}

// A peer that reports more often has earlier reports too, which this trial cannot be held against.
// The latest peers stand for all, so that a verdict's cost is bounded.
RunningQuantile MedianStopping::averages_between(TrialId trial, double from, double to) const {
  constexpr std::size_t most_peers = 256;
  RunningQuantile averages(0.5);
  const auto arrived = arrivals_.find(std::ilogb(to));
  if (arrived == arrivals_.end()) return averages;
  const std::span<const TrialId> peers = arrived->second;
  for (const TrialId peer : peers.last(std::min(peers.size(), most_peers))) {
    const double average = curves_[peer].average(from, to).value_or(NAN);
    if (peer != trial && std::isfinite(average)) averages.add(average);
  }
  return averages;
}

Verdict MedianStopping::judge(TrialId trial, const Stretch& stretch) const {
  constexpr std::size_t fewest_peers = 3;
  if (stretch.to < grace_) return Verdict::proceed;
  if (!std::isfinite(stretch.losses.first)) return Verdict::stop;
  const Curve none, &own = trial < std::ssize(curves_) ? curves_[trial] : none;
  const auto verdict_among = [&](const RunningQuantile& peers) {
    return peers.size() >= fewest_peers && std::min(own.best, stretch.losses.first) > peers.value()
               ? Verdict::stop
               : Verdict::proceed;
  };
  if (stretch.is_measured || any_is_measured_) {
    const double from = own.points.empty() ? stretch.to : own.points.front().progress;
    return verdict_among(averages_between(trial, from, stretch.to));
  }
  const auto peers = averages_.find(stretch.epoch);
  return peers == averages_.end() ? Verdict::proceed : verdict_among(peers->second);
}

void MedianStopping::observe(TrialId trial, const Stretch& stretch) {
  if (trial >= std::ssize(curves_)) curves_.resize(trial + 1);
  Curve& curve = curves_[trial];
  const double loss = stretch.losses.first;
  curve.best = std::min(curve.best, loss);
  any_is_measured_ = any_is_measured_ || stretch.is_measured;
  const Curve::Point last = curve.points.empty() ? Curve::Point() : curve.points.back();
  if (stretch.to < std::max(grace_, last.progress) || stretch.to <= 0) return;
  const int exponent = std::ilogb(stretch.to);
  for (int reached = curve.points.empty() ? exponent : std::ilogb(last.progress) + 1;
       reached <= exponent; ++reached)
    arrivals_[reached].push_back(trial);
  curve.points.push_back({stretch.to, loss, last.sum + loss});
  const double average = curve.points.back().sum / static_cast<double>(curve.points.size());
  if (!any_is_measured_ && std::isfinite(average))
    averages_.try_emplace(stretch.epoch, 0.5).first->second.add(average);
}

}  // namespace hpsweep
