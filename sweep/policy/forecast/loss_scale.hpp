#pragma once

#include <vector>

#include "sweep/policy/forecast/course.hpp"

namespace hpsweep {

// Maps losses onto the levels that are modelled: the logarithm of a blend of their rank and their
// distance from the least. So small differences count near the best, and no outlier counts for
// much. With several metrics or constraints, the rank is the share of all readings that dominate
// them.
class LossScale {
 public:
  // `scalar` is Objective::scalar().
  LossScale(const std::vector<const Course*>& courses, bool scalar);

  [[nodiscard]] double level(const Losses& losses) const;
  // One for each rung that it has passed, and those before its first report are estimated.
  [[nodiscard]] std::vector<double> levels(const Course& course) const;
  // The level of the best reading.
  [[nodiscard]] static double least_level();

 private:
  bool scalar_;
  std::vector<double> sorted_;  // Of the first metric.
  std::vector<Losses> sample_;  // Unless `scalar_`.
  double unit_ = 1;
};

}  // namespace hpsweep
