#pragma once

#include <cstddef>
#include <vector>

#include "sweep/policy/search/cube.hpp"
#include "sweep/policy/search/observations.hpp"

namespace hpsweep {

// What the groups of one sweep know of each other. Each group has a place, with a coordinate for
// each parameter of sweep.group_by. A model that takes the place for a further input learns how the
// best point moves from group to group.
class Relatives {
 public:
  explicit Relatives(const std::vector<Params>& groups);

  void set_observations(std::size_t group, Observations ended) { ended_[group] = std::move(ended); }

  // All others.
  [[nodiscard]] std::vector<std::size_t> nearest_to(std::size_t group) const;
  [[nodiscard]] const Observations& observations(std::size_t group) const { return ended_[group]; }
  // With the group's place appended.
  [[nodiscard]] Point placed(Point point, std::size_t group) const;
  [[nodiscard]] const std::vector<bool>& ordered() const { return ordered_; }

 private:
  std::vector<bool> ordered_;  // By coordinate.
  std::vector<Point> places_;
  std::vector<Observations> ended_;
};

}  // namespace hpsweep
