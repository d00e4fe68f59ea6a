#include "sweep/policy/search/sobol.hpp"

#include <algorithm>
#include <numeric>

namespace hpsweep {

SobolSearch::SobolSearch(Space space, std::uint64_t seed, SobolSequence::Numbers numbers)
    : cube_(std::move(space)),
      sequence_(cube_.axes().size(), numbers),
      axis_of_dimension_(cube_.axes().size()) {
  sequence_.scramble(Random(seed).fork("sobol"));
  // By name, since a resume may have the parameters in another order.
  std::iota(axis_of_dimension_.begin(), axis_of_dimension_.end(), 0);
  std::ranges::sort(axis_of_dimension_, {}, [&](std::size_t axis) -> const std::string& {
    return cube_.space()[cube_.axes()[axis].parameter].name;
  });
}

Point SobolSearch::point(TrialId trial) const {
  const Point drawn = sequence_.at(trial);
  Point point(drawn.size());
  for (std::size_t i = 0; i < drawn.size(); ++i) point[axis_of_dimension_[i]] = drawn[i];
  return point;
}

}  // namespace hpsweep
