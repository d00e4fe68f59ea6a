#pragma once

#include <memory>
#include <vector>

#include "core/base/random.hpp"

namespace hpsweep {

// The weights of the best `parents` of a generation, best first. They add up to 1.
std::vector<double> parent_weights(std::size_t parents);

// The search distribution of CMA-ES, with Hansen's update and negative weights. It keeps a
// Cholesky factor in place of the symmetric square root, and so needs no eigensolver.
class AdaptiveGaussian {
 public:
  using Vector = std::vector<double>;

  // The deviation along an axis never falls below its entry in `floors`.
  AdaptiveGaussian(const Vector& mean, const Vector& deviations, const Vector& floors);
  ~AdaptiveGaussian();

  [[nodiscard]] Vector draw(Random& random) const;
  // `ranked` is a generation, best first; any point will do, whether drawn from here or not.
  void update(const std::vector<Vector>& ranked, std::size_t parents);

  [[nodiscard]] double mean(std::size_t axis) const;
  [[nodiscard]] double deviation(std::size_t axis) const;
  // Whether it has shrunk to a point, or its covariance has lost its rank.
  [[nodiscard]] bool exhausted() const;

 private:
  struct State;  // Keeps Eigen out of this header.

  std::unique_ptr<State> state_;
};

}  // namespace hpsweep
