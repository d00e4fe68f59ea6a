#include "sweep/policy/search/cube.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace hpsweep {
namespace {

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

// choice = [32, 64, 128] is a scale, though not an even one.
bool is_scale(const Choice& choice) {
  std::size_t rises = 0, falls = 0;
  for (std::size_t i = 1; i < choice.options.size(); ++i) {
    const auto before = as_number(choice.options[i - 1]), after = as_number(choice.options[i]);
    if (!before || !after) return false;
    rises += *after > *before;
    falls += *after < *before;
  }
  return choice.options.size() > 2 && std::max(rises, falls) == choice.options.size() - 1;
}

}  // namespace

bool is_same_point(const Point& a, const Point& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

Cube::Cube(Space space) : space_(std::move(space)) {
  for (std::size_t i = 0; i < space_.size(); ++i) {
    if (!space_[i].searched()) continue;
    const auto* choice = std::get_if<Choice>(&space_[i].domain);
    axes_.push_back({i, space_[i].size().value_or(0), !choice || is_scale(*choice)});
    conditional_ = conditional_ || !space_[i].when.empty();
    axes_.back().has_children = std::ranges::any_of(space_, [&](const Parameter& other) {
      return std::ranges::count(other.when, space_[i].name, &Condition::parent) > 0;
    });
  }
}

Point Cube::encode(const Params& params) const {
  Point point;
  point.reserve(axes_.size());
  // They mostly come in the space's order, so each search starts after the last find.
  auto next = params.begin();
  for (const Axis& axis : axes_) {
    const Parameter& parameter = space_[axis.parameter];
    auto found = std::ranges::find(next, params.end(), parameter.name, &Value::Entry::name);
    if (found == params.end())
      found = std::ranges::find(params, parameter.name, &Value::Entry::name);
    point.push_back(found == params.end() ? unknown : parameter.to_unit(found->value));
    if (found != params.end()) next = found + 1;
  }
  return point;
}

std::vector<Point> Cube::encode_all(const std::vector<Params>& trials) const {
  std::vector<Point> points;
  points.reserve(trials.size());
  for (const Params& params : trials) points.push_back(encode(params));
  return points;
}

std::optional<Point> Cube::guess() const {
  Params guessed;
  for (const Parameter& parameter : space_) {
    if (parameter.guess) guessed.push_back({parameter.name, *parameter.guess});
  }
  return guessed.empty() ? std::nullopt : std::optional(encode(guessed));
}

Params Cube::decode(const Point& point) const {
  Params params;
  params.reserve(space_.size());
  auto coordinate = point.begin();
  for (const Parameter& parameter : space_) {
    const double unit = parameter.searched() ? *coordinate++ : 0;
    if (parameter.active(params)) params.push_back({parameter.name, parameter.from_unit(unit)});
  }
  return params;
}

Point Cube::snap(Point point) const {
  if (conditional_) return encode(decode(point));
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const Parameter& parameter = space_[axes_[i].parameter];
    point[i] = parameter.to_unit(parameter.from_unit(point[i]));
  }
  return point;
}

}  // namespace hpsweep
