#pragma once

#include "sweep/policy/numerics/gaussian_process.hpp"
#include "sweep/policy/search/cube.hpp"

namespace hpsweep {

struct Models {
  struct Constraint {
    GaussianProcess model;
    double bound;  // On the warped scale. The value must not be above it.
  };

  std::vector<GaussianProcess> metrics;
  std::vector<Constraint> constraints;
};

// What a trial at a point is worth, as a logarithm: the expected improvement, times the chance that
// the constraints hold. With several metrics, the improvement is that of the hypervolume.
class Acquisition {
 public:
  // The improvement is over the `incumbents` that are predicted to be feasible. Their predicted
  // values are taken, since the best observed one may be luck.
  Acquisition(const Models& models, const std::vector<Point>& incumbents, Random& random);

  [[nodiscard]] std::vector<double> operator()(const std::vector<Point>& points) const;

 private:
  using Values = std::vector<double>;  // One for each metric, on its model's warped scale.
  // For each metric, the indices of its two ends among edges_. Edge 0 is minus infinity.
  using Box = std::vector<std::pair<std::size_t, std::size_t>>;

  [[nodiscard]] Values reference_point(const std::vector<Values>& all,
                                       const std::vector<Values>& front) const;
  void split_undominated_region(const std::vector<Values>& front, const Values& reference);
  void choose_one_box(const std::vector<Values>& front, const Values& reference, Random& random);
  [[nodiscard]] double log_improvement(const std::vector<GaussianProcess::Prediction>& at) const;

  const Models& models_;
  std::vector<std::vector<double>> edges_;  // By metric, rising.
  std::vector<Box> boxes_;                  // None while no incumbent is feasible.
};

}  // namespace hpsweep
