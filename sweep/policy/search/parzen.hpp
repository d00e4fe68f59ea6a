#pragma once

#include "sweep/policy/search/cube.hpp"

namespace hpsweep {

// A density on the cube: a weighted mixture of one kernel for each point. A kernel is a product
// over the axes, and is flat on those where its point has no coordinate.
class Parzen {
 public:
  struct Kernel {
    const Point* centre = nullptr;  // Borrowed. Null makes the kernel flat everywhere.
    double weight = 1;
    double least_deviation = 0;
  };

  // How far a kernel reaches along one axis.
  struct Width {
    double deviation = 1;  // On an ordered axis.
    double blur = 1;       // On the others: the chance of drawing a value afresh.
  };

  Parzen(const std::vector<Axis>& axes, std::vector<Kernel> kernels, std::vector<Width> widths);

  // Has a coordinate on every axis.
  [[nodiscard]] Point draw(Random& random) const;
  [[nodiscard]] double log_density(const Point& point) const;

 private:
  const std::vector<Axis>& axes_;
  std::vector<Kernel> kernels_;
  std::vector<Width> widths_;
  double total_weight_ = 0;
  std::vector<double> log_weights_;
  // By axis, then by kernel: the log density is peak - steepness * distance^2.
  std::vector<double> centres_, peaks_, steepness_;
};

}  // namespace hpsweep
