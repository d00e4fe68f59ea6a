#pragma once

#include <map>

#include "sweep/config/space.hpp"

namespace hpsweep {

// Counts the points of a finite space without walking them. Parameters that no `when` connects
// multiply, and the same set of parameters is never counted twice.
class GridCounter {
 public:
  GridCounter(const Space& space, std::int64_t limit);

  // The number of points, or the limit if there are more.
  std::int64_t count();

 private:
  // The parameters that have no value yet and may still be active, in the space's order.
  using Open = std::vector<int>;

  double count_all(const Open& open);
  double count_connected(const Open& open);
  // What stays open once the first parameter has that value. Null is a value that no `when` names.
  [[nodiscard]] Open after_choosing(const Open& open, const Value* value) const;

  const Space& space_;
  double limit_;
  std::vector<std::vector<int>> parents_;  // For each parameter, the one that each condition names.
  std::vector<std::vector<Value>> named_;  // For each parameter, its values that conditions name.
  std::map<Open, double> counted_;
};

}  // namespace hpsweep
