#pragma once

#include <unordered_set>

#include "sweep/policy/search/cube.hpp"
#include "sweep/policy/search/grid.hpp"

namespace hpsweep {

// Keeps a searcher from points that have been tried, and from those that search.require forbids.
class TriedPoints {
 public:
  // With `may_repeat`, a used-up space is tried again.
  TriedPoints(const Cube& cube, bool may_repeat) : cube_(cube), may_repeat_(may_repeat) {}

  void add(const Point& snapped);
  // Whether it is new and allowed.
  [[nodiscard]] bool is_open(const Point& snapped) const;
  // The first open one of the candidates, or else any open point. Nothing if there is none.
  std::optional<Params> first_open(const std::vector<Point>& candidates, Random& random);

 private:
  [[nodiscard]] bool is_new(const Params& params) const;
  std::optional<Params> next_new_on_grid();

  const Cube& cube_;
  bool may_repeat_;
  std::unordered_set<std::uint64_t> fingerprints_;

  // Of a finite space. Every point before grid_position_ has been tried, or is forbidden.
  std::optional<GridSearch> grid_;
  TrialId grid_position_ = 0;
};

}  // namespace hpsweep
