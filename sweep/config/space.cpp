#include "sweep/config/space.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

constexpr double step_tolerance = 1e-9;

// Turns 0.30000000000000004 into the 0.3 that the user meant, and 5.6e-17 into 0.
double without_rounding_error(double number, const Range& range) {
  const double scale = std::max(std::abs(range.low), std::abs(number));
  if (scale == 0) return 0;
  const int decimals = 14 - static_cast<int>(std::floor(std::log10(scale)));
  if (decimals < 0) return number;
  return parse_number<double>(fmt::format("{:.{}f}", number, decimals)).value_or(number) + 0.0;
}

double interpolate(double low, double high, double unit, bool log) {
  if (!log) return std::lerp(low, high, unit);
  return std::exp(std::lerp(std::log(low), std::log(high), unit));
}

}  // namespace

std::optional<std::uint64_t> Parameter::size() const {
  if (const auto* choice = std::get_if<Choice>(&domain)) return choice->options.size();
  const auto* range = std::get_if<Range>(&domain);
  if (!range || range->low == range->high) return 1;
  if (range->step == 0) return std::nullopt;
  const double steps = (range->high - range->low) / range->step;
  return static_cast<std::uint64_t>(steps + (range->integer ? 0 : step_tolerance)) + 1;
}

Value Parameter::at(std::uint64_t index) const {
  if (const auto* constant = std::get_if<Value>(&domain)) return *constant;
  if (const auto* choice = std::get_if<Choice>(&domain)) return choice->options[index];
  const auto& range = std::get<Range>(domain);
  const double number = range.low + static_cast<double>(index) * range.step;
  if (range.integer) return {static_cast<std::int64_t>(number)};
  return {std::clamp(index == 0 ? number : without_rounding_error(number, range), range.low,
                     range.high)};
}

Value Parameter::from_unit(double unit) const {
  const auto* range = std::get_if<Range>(&domain);
  const auto count = size();
  if (!count) {
    return {std::clamp(interpolate(range->low, range->high, unit, range->log), range->low,
                       range->high)};
  }
  const auto last = static_cast<double>(*count - 1);
  double index = std::floor(unit * (last + 1));
  if (range && range->log && last > 0) {
    // Widened by half a step, so that the two ends get whole cells too.
    const double low = std::max(range->low - range->step / 2, range->low / 2);
    const double high = range->low + (last + 0.5) * range->step;
    index = std::round((interpolate(low, high, unit, true) - range->low) / range->step);
  }
  return at(static_cast<std::uint64_t>(std::clamp(index, 0.0, last)));
}

bool Parameter::can_take(const Value& value) const {
  if (const auto* constant = std::get_if<Value>(&domain)) return *constant == value;
  if (const auto* choice = std::get_if<Choice>(&domain)) {
    return std::ranges::count(choice->options, value) > 0;
  }
  const auto& range = std::get<Range>(domain);
  const auto number = as_number(value);
  if (!number || !(*number >= range.low && *number <= range.high)) return false;
  if (range.step == 0) return true;
  const std::uint64_t index = std::llround((*number - range.low) / range.step);
  return index < size() && at(index) == value;
}

bool Parameter::active(const Params& earlier) const {
  return std::ranges::all_of(when, [&](const Condition& condition) {
    const Value* value = find_named(earlier, condition.parent);
    return value && std::ranges::count(condition.values, *value) > 0;
  });
}

std::vector<std::string> searched_names(const Space& space) {
  std::vector<std::string> names;
  for (const Parameter& parameter : space) {
    if (parameter.searched()) names.push_back(parameter.name);
  }
  return names;
}

Params sample(const Space& space, const Random& random) {
  Params params;
  params.reserve(space.size());
  for (const Parameter& parameter : space) {
    if (!parameter.active(params)) continue;
    params.push_back({parameter.name, parameter.from_unit(random.fork(parameter.name).uniform())});
  }
  return params;
}

}  // namespace hpsweep
