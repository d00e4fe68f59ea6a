#include "sweep/policy/forecast/outlook.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sweep/policy/numerics/normal.hpp"

namespace hpsweep {
namespace {

// Of its forecast's deviation, since an untried point was picked among many for its luck.
constexpr double trusted_of_untried = 0.85;
constexpr double least_starting_cost = 0.03;  // In full trainings.
// As in Hyperband, the rungs are to get similar amounts of training. Otherwise a hopeful model
// would start trials for ever, and finish none.
constexpr double balance = 0.5, spent_at_first = 0.25;

}  // namespace

double Outlook::worth(const Chain::Curve& curve, const Chain::Forecast& forecast) const {
  const std::size_t next = curve.levels.size();
  const double variance = std::reduce(forecast.variances.begin(), forecast.variances.end(), 1e-8);
  const double deviation = (next > 0 ? 1 : trusted_of_untried) * std::sqrt(variance);
  const double t = (best_level - forecast.mean) / deviation;
  // The more of its doubt has gone before a rung, the likelier a poor trial is stopped by then.
  double cost = next > 0 ? 0 : std::max(starting_cost, least_starting_cost), gone = 0;
  for (std::size_t rung = next; rung < rungs.size(); ++rung) {
    const double chance = std::min(1.0, 2 * normal_cdf(t * std::sqrt(gone / variance)));
    cost += chance * (rungs[rung] - (rung > 0 ? rungs[rung - 1] : 0));
    gone += forecast.variances[rung - next];
  }
  return std::log(deviation / cost) + log_normal_improvement(t) -
         balance * std::log(spent_at_first + spent[next]);
}

double Outlook::promise(const Params& params, const Course& course) const {
  const Chain::Curve curve{encode(params), scale.levels(course)};
  return std::exp(worth(curve, chain.forecast({curve}).front()) - newcomer_worth);
}

}  // namespace hpsweep
