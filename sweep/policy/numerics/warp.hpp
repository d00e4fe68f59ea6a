#pragma once

#include <vector>

namespace hpsweep {

// A monotone map of losses, onto the scale on which they are modelled: the logarithm of the
// distance from a floor below the least loss, standardised. A near floor suits losses that span
// decades, and a far one makes the map linear (Snelson, "Warped Gaussian Processes").
class Warp {
 public:
  // The floor lies `offset` times the distance from the least to the median below the least.
  Warp(const std::vector<double>& values, double offset);

  [[nodiscard]] double apply(double value) const;
  // The distance from the floor, in units of its own, that a warped value stands for.
  [[nodiscard]] double height(double warped) const;
  [[nodiscard]] double at_height(double height) const;
  // The expected amount by which height() of a normal variable falls below height(bound).
  [[nodiscard]] double improvement(double mean, double deviation, double bound) const;
  // Of the map at that value, up to a constant that does not depend on the offset.
  [[nodiscard]] double log_slope(double value) const;

 private:
  [[nodiscard]] double logarithm(double value) const;

  double least_ = 0, unit_ = 1, offset_, mean_ = 0, deviation_ = 1;
};

}  // namespace hpsweep
