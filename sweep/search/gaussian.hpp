#pragma once

#include "sweep/search/cube.hpp"

namespace hpsweep {

// The weights of the best `parents` of a generation, best first. They add up to 1.
std::vector<double> parent_weights(std::size_t parents);

// The search distribution of CMA-ES, with Hansen's update and negative weights. It keeps a
// Cholesky factor in place of the symmetric square root, and so needs no eigensolver.
class AdaptiveGaussian {
 public:
  using Vector = std::vector<double>;

  // The deviation along an axis never falls below its entry in `floors`.
  AdaptiveGaussian(Vector mean, const Vector& deviations, Vector floors);

  [[nodiscard]] Vector draw(Random& random) const;
  // `ranked` is a generation, best first; any point will do, whether drawn from here or not.
  void update(const std::vector<Vector>& ranked, std::size_t parents);

  [[nodiscard]] const Vector& mean() const { return mean_; }
  [[nodiscard]] double deviation(std::size_t axis) const;
  // Whether it has shrunk to a point, or its covariance has lost its rank.
  [[nodiscard]] bool exhausted() const;

 private:
  using Triangle = std::vector<Vector>;  // Row i has i + 1 entries.

  [[nodiscard]] Vector whiten(Vector step) const;
  void add_outer_product(const Vector& step, double weight);
  void factorise();

  Vector mean_, floors_;
  double sigma_ = 1;
  Triangle covariance_, factor_;
  Vector sigma_path_, covariance_path_;
  int generations_ = 0;
  double unfactored_change_ = 0;
  bool singular_ = false;
};

}  // namespace hpsweep
