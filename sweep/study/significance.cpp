#include "sweep/study/significance.hpp"

#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace hpsweep {

double noise_margin(const RepeatSummary& a, const RepeatSummary& b) {
  const auto count_a = static_cast<double>(a.scored.size()),
             count_b = static_cast<double>(b.scored.size());
  const double error_a = a.score.deviation / std::sqrt(count_a),
               error = std::hypot(error_a, b.score.deviation / std::sqrt(count_b));
  if (error == 0) return 0;
  if (!std::isfinite(error)) return INFINITY;
  const double share = std::pow(error_a / error, 2);
  const double freedom =
      1 / (share * share / (count_a - 1) + std::pow(1 - share, 2) / (count_b - 1));
  return error * boost::math::quantile(boost::math::students_t(freedom), 0.975);
}

double paired_noise_margin(const std::vector<double>& differences) {
  const auto count = static_cast<double>(differences.size());
  return mean_and_deviation(differences).deviation / std::sqrt(count) *
         boost::math::quantile(boost::math::students_t(count - 1), 0.975);
}

}  // namespace hpsweep
