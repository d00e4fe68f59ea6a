#include "sweep/policy/search/relatives.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/value.hpp"

namespace hpsweep {

namespace {

// Of the unit interval. Within it, the priors of the length scales take neighbours for much alike.
constexpr double place_span = 0.5;

}  // namespace

// Scaling laws are powers, so sizes are spaced by their logarithms.
Relatives::Relatives(const std::vector<Params>& groups)
    : places_(groups.size()), ended_(groups.size()) {
  for (std::size_t axis = 0; axis < groups.front().size(); ++axis) {
    std::vector<double> numbers;
    numbers.reserve(groups.size());
    for (const Params& group : groups)
      numbers.push_back(as_number(group[axis].value).value_or(NAN));
    ordered_.push_back(std::ranges::all_of(numbers, [](double it) { return std::isfinite(it); }));
    const bool is_positive = std::ranges::all_of(numbers, [](double it) { return it > 0; });
    for (std::size_t i = 0; i < groups.size(); ++i) {
      const auto is_alike = [&](const Params& other) { return other[axis] == groups[i][axis]; };
      if (is_positive) numbers[i] = std::log(numbers[i]);
      if (!ordered_.back())
        numbers[i] = static_cast<double>(std::ranges::find_if(groups, is_alike) - groups.begin());
    }
    const auto [low, high] = std::ranges::minmax(numbers);
    for (std::size_t i = 0; i < groups.size(); ++i)
      places_[i].push_back(high > low ? 0.5 + place_span * ((numbers[i] - low) / (high - low) - 0.5)
                                      : 0.5);
  }
}

std::vector<std::size_t> Relatives::nearest_to(std::size_t group) const {
  std::vector<std::size_t> others(places_.size());
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, group);
  std::ranges::stable_sort(others, {}, [&](std::size_t other) {
    double distance = 0;
    for (std::size_t axis = 0; axis < ordered_.size(); ++axis) {
      const double gap = std::abs(places_[other][axis] - places_[group][axis]);
      distance += ordered_[axis] || gap == 0 ? gap : 1;
    }
    return distance;
  });
  return others;
}

Point Relatives::placed(Point point, std::size_t group) const {
  point.insert(point.end(), places_[group].begin(), places_[group].end());
  return point;
}

}  // namespace hpsweep
