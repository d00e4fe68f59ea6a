#pragma once

#include <vector>

#include "sweep/config/space.hpp"

namespace hpsweep {

// A coordinate in [0, 1] for each searched parameter, or NaN where it is inactive or unknown.
using Point = std::vector<double>;

bool is_same_point(const Point& a, const Point& b);

struct Axis {
  std::size_t parameter = 0;  // Its place in the space.
  std::uint64_t cells = 0;    // How many values it has; 0 if it is continuous.
  bool ordered = true;        // Whether neighbouring values are alike.
  bool has_children = false;  // Whether a `when` names it.
};

// The search space as a unit cube, which is what searchers model. A discrete value is the middle
// of its cell, and a log range is even in the logarithm.
class Cube {
 public:
  explicit Cube(Space space);

  [[nodiscard]] const Space& space() const { return space_; }
  [[nodiscard]] const std::vector<Axis>& axes() const { return axes_; }

  // A number beyond its range lands on the nearer end.
  [[nodiscard]] Point encode(const Params& params) const;
  [[nodiscard]] std::vector<Point> encode_all(const std::vector<Params>& trials) const;
  // The user's, with NaN on the axes that have none. Nothing if no axis has one.
  [[nodiscard]] std::optional<Point> guess() const;
  // `point` needs a coordinate on every axis; those of inactive parameters are not used.
  [[nodiscard]] Params decode(const Point& point) const;
  // The same as encode(decode(point)).
  [[nodiscard]] Point snap(Point point) const;
  // Whether search.require lets it be tried.
  [[nodiscard]] bool allows(const Point& point) const {
    return (space_.requirements.empty() && space_.derived.empty()) || space_.allows(decode(point));
  }

 private:
  Space space_;
  std::vector<Axis> axes_;
  bool conditional_ = false;
};

}  // namespace hpsweep
