#pragma once

#include <cmath>
#include <numbers>

#include "core/base/random.hpp"

// The standard normal distribution.
namespace hpsweep {

inline double normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log1p(-random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

inline double normal_cdf(double t) { return std::erfc(-t / std::numbers::sqrt2) / 2; }

inline double log_normal_pdf(double t) { return -(t * t + std::log(2 * std::numbers::pi)) / 2; }

// The next two use asymptotic series in the far tail, where the plain formulas round to 0.
inline double log_normal_cdf(double t) {
  if (t > -20) return std::log(normal_cdf(t));
  return log_normal_pdf(t) - std::log(-t) + std::log1p(-1 / (t * t));
}

// The logarithm of the expected amount by which a draw falls below t (Ament, arXiv:2310.20708).
inline double log_normal_improvement(double t) {
  if (t > -20) return std::log(std::exp(log_normal_pdf(t)) + t * normal_cdf(t));
  return log_normal_pdf(t) - 2 * std::log(-t) + std::log1p(-3 / (t * t));
}

}  // namespace hpsweep
