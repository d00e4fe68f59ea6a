#pragma once

#include <functional>

#include "sweep/policy/search/tried.hpp"

namespace hpsweep {

struct Landscape {
  const Cube& cube;
  const TriedPoints& tried;
  std::function<std::vector<double>(const std::vector<Point>&)> worth;
  std::vector<Point> leaders;         // Good points to start near. At least one.
  std::optional<std::size_t> pinned;  // An axis that keeps the leaders' value.
  double effort = 1;  // The share of the usual number of points at which `worth` is asked.
};

// Changes one active axis for certain, and each other one by chance. The result is not snapped.
Point mutate(const Cube& cube, Point point, double step, Random& random,
             std::optional<std::size_t> pinned = {});

// Open points at which `worth` is high, the highest first. It climbs by random steps and needs no
// gradient, so numbers, choices and conditions all take the same path.
std::vector<Point> maximize(const Landscape& landscape, Random& random);

}  // namespace hpsweep
