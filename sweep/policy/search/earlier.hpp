#pragma once

#include <map>

#include "sweep/config/space.hpp"

// What the trials from before a change of the config mean in the space as it now is.
namespace hpsweep {

// Nothing if a value is beyond its range or is no longer a choice, or if a constant or a derived
// value has changed. It lacks the searched parameters that the trial did not have.
std::optional<Params> as_point_of(const Space& space, const Params& params);

// The points that need not be tried again.
class EarlierPoints {
 public:
  explicit EarlierPoints(Space space) : space_(std::move(space)) {}

  // All calls come before the first take().
  void add(const Params& params);
  [[nodiscard]] std::size_t size() const { return points_.size(); }
  // Whether an earlier trial has the point's values. A point that is listed twice takes two trials.
  bool take(const Params& point);

 private:
  Space space_;
  std::vector<Params> points_;
  // For each set of names, how many trials have each combination of values.
  std::map<std::vector<std::string>, std::map<std::string, int>> counts_;
};

}  // namespace hpsweep
