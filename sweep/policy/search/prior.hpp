#pragma once

#include "sweep/policy/search/learning.hpp"
#include "sweep/policy/search/parzen.hpp"

namespace hpsweep {

// Where good points are expected before any trial has ended: near the user's guess, and near the
// best trials of an earlier sweep. A tenth of its weight is spread evenly, since either may be
// wrong.
class Prior {
 public:
  Prior(const Cube& cube, const WarmStart& warm_start);

  // Null with neither a guess nor a warm start.
  [[nodiscard]] const Parzen* density() const { return density_ ? &*density_ : nullptr; }

 private:
  std::optional<Point> guess_;
  std::vector<Point> earlier_;
  std::optional<Parzen> density_;  // It borrows the points above.
};

}  // namespace hpsweep
