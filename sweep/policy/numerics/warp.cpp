#include "sweep/policy/numerics/warp.hpp"

#include <algorithm>
#include <cmath>

#include "sweep/policy/numerics/normal.hpp"

namespace hpsweep {

// Values are halved before they are subtracted, so that no difference overflows.
Warp::Warp(const std::vector<double>& values, double offset) : offset_(offset) {
  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  least_ = sorted.front() / 2;
  const auto above = std::find_if(sorted.begin() + std::ssize(sorted) / 2, sorted.end(),
                                  [&](double value) { return value / 2 > least_; });
  if (above == sorted.end()) {
    mean_ = std::log(offset_);
    return;
  }
  unit_ = *above / 2 - least_;
  for (double& value : sorted) value = logarithm(value);
  const auto count = static_cast<double>(sorted.size());
  double variance = 0;
  for (const double value : sorted) mean_ += value / count;
  for (const double value : sorted) variance += (value - mean_) * (value - mean_) / count;
  deviation_ = std::sqrt(variance);
}

double Warp::logarithm(double value) const {
  const double distance = std::clamp((value / 2 - least_) / unit_, -1e12, 1e12);
  // A constraint's bound may lie below the floor, so the map goes on in a straight line.
  return distance < 0 ? std::log(offset_) + distance / offset_ : std::log(distance + offset_);
}

double Warp::apply(double value) const { return (logarithm(value) - mean_) / deviation_; }

double Warp::height(double warped) const { return std::exp(warped * deviation_ + mean_); }

double Warp::at_height(double height) const { return (std::log(height) - mean_) / deviation_; }

double Warp::improvement(double mean, double deviation, double bound) const {
  const double t = (bound - mean) / deviation, spread = deviation * deviation_;
  const double below = std::exp(spread * spread / 2 + log_normal_cdf(t - spread));
  return std::max(0.0, height(bound) * normal_cdf(t) - height(mean) * below);
}

double Warp::log_slope(double value) const { return -logarithm(value) - std::log(deviation_); }

}  // namespace hpsweep
