#include "sweep/policy/search/sobol.hpp"

#include <algorithm>
#include <numeric>

namespace hpsweep {

SobolPoints::SobolPoints(const Cube& cube, std::uint64_t seed)
    : sequence_(cube.axes().size()), axis_of_dimension_(cube.axes().size()) {
  sequence_.scramble(Random(seed).fork("sobol"));
  // By name, since a resume may have the parameters in another order.
  std::iota(axis_of_dimension_.begin(), axis_of_dimension_.end(), 0);
  std::ranges::sort(axis_of_dimension_, {}, [&](std::size_t axis) -> const std::string& {
    return cube.space()[cube.axes()[axis].parameter].name;
  });
}

Point SobolPoints::point(TrialId trial) const {
  const Point drawn = sequence_.at(trial);
  Point point(drawn.size());
  for (std::size_t i = 0; i < drawn.size(); ++i) point[axis_of_dimension_[i]] = drawn[i];
  return point;
}

SobolSearch::SobolSearch(Space space, std::uint64_t seed, TrialId first)
    : cube_(std::move(space)),
      points_(cube_, seed),
      random_(Random(seed).fork("untried")),
      first_(first),
      tried_(cube_, true) {}

std::optional<Params> SobolSearch::suggest(TrialId trial) {
  const Point own = points_.point(trial);
  if (!began_elsewhere_) return cube_.decode(own);
  Random random = random_.fork(trial);
  Params params = tried_.first_open({own}, random).value_or(cube_.decode(own));
  tried_.add(cube_.encode(params));  // The next suggestion may come before this trial is observed.
  return params;
}

void SobolSearch::observe(const TrialRecord& trial) {
  tried_.add(cube_.encode(trial.params));
  if (began_elsewhere_ || trial.id < first_ || trial.added || !trial.copies.empty()) return;
  const Params own = cube_.decode(points_.point(trial.id));
  const auto is_as_drawn = [&](const Value::Entry& entry) {
    return std::ranges::count(trial.params, entry) > 0;
  };
  began_elsewhere_ = !std::ranges::all_of(own, is_as_drawn) && cube_.space().allows(own);
}

}  // namespace hpsweep
