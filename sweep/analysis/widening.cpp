#include "sweep/analysis/widening.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// Without the last bits that arithmetic leaves, as in 0.30000000000000004.
double tidied(double number) { return *parse_number<double>(fmt::format("{:.12g}", number)); }

// An end of a range moves from `end` towards `wanted`, but stays on its side of 0. A number that
// may be a probability also stays below 1.
std::optional<double> moved_end(double end, double wanted, bool integer, bool may_be_probability) {
  if (end == 0 || (may_be_probability && end == 1 && wanted > 1)) return std::nullopt;
  if (wanted / end <= 0) wanted = end / 4;
  if (may_be_probability && wanted >= 1) wanted = (end + 1) / 2;
  if (integer) wanted = wanted > 0 ? std::max(1.0, std::round(wanted)) : std::round(wanted);
  return wanted == end || !std::isfinite(wanted) ? std::nullopt : std::optional(tidied(wanted));
}

std::optional<Range> wider_range(Range range, bool at_low) {
  if (range.normal) return std::nullopt;
  double& end = at_low ? range.low : range.high;
  const double factor = std::min(range.integer ? 4.0 : 10.0, range.high / range.low),
               half = (range.high - range.low) / 2;
  const double wanted =
      range.log ? (at_low ? end / factor : end * factor) : end + (at_low ? -half : half);
  // A log range over decades is a rate, such as a learning rate, which may pass 1.
  const bool may_be_probability =
      !range.integer && range.low >= 0 && range.high <= 1 && (!range.log || factor < 10);
  auto moved = moved_end(end, wanted, range.integer, may_be_probability);
  // By whole steps, so that the values tried so far stay in the range.
  if (moved && range.step > 0)
    moved = tidied(end + std::trunc(tidied((*moved - end) / range.step)) * range.step);
  if (!moved || *moved == end) return std::nullopt;
  end = *moved;
  return range;
}

// One more option carries on the series: 256 after 32, 64, 128, and 4 after 1, 2, 3.
std::optional<Choice> wider_choice(Choice choice, bool at_low) {
  std::vector<double> numbers;
  for (const Value& option : choice.options) {
    if (!as_number(option)) return std::nullopt;
    numbers.push_back(*as_number(option));
  }
  if (numbers.size() < 3) return std::nullopt;
  std::ranges::sort(numbers);
  const bool integer = std::ranges::all_of(choice.options, as<std::int64_t>);
  const bool even = tidied(numbers[1] - numbers[0]) == tidied(numbers[2] - numbers[1]);
  const bool geometric = !even && numbers.front() > 0;
  const bool may_be_probability = !integer && numbers.front() >= 0 && numbers.back() <= 1 &&
                                  (!geometric || numbers.back() < 10 * numbers.front());
  const double end = at_low ? numbers.front() : numbers.back(),
               inner = at_low ? numbers[1] : numbers[numbers.size() - 2];
  const double wanted =
      geometric ? *parse_number<double>(fmt::format("{:.{}g}", end * end / inner, integer ? 12 : 2))
                : 2 * end - inner;
  const auto moved = moved_end(end, wanted, integer, may_be_probability);
  if (!moved || (*moved < end) != at_low || std::abs(*moved) > 0x1p52) return std::nullopt;
  // Copied, because GCC 13 wrongly warns that a moved Value may be uninitialized.
  const Value added = integer ? Value{static_cast<std::int64_t>(*moved)} : Value{*moved};
  choice.options.insert(at_low ? choice.options.begin() : choice.options.end(), added);
  return choice;
}

}  // namespace

std::optional<Parameter> widened(Parameter parameter, ParameterImportance::Edge edge) {
  if (edge == ParameterImportance::Edge::none) return std::nullopt;
  const bool at_low = edge == ParameterImportance::Edge::low;
  const auto with = [&](const auto& domain) -> std::optional<Parameter> {
    if (!domain) return std::nullopt;
    parameter.domain = *domain;
    return parameter;
  };
  if (const auto* range = std::get_if<Range>(&parameter.domain))
    return with(wider_range(*range, at_low));
  return with(wider_choice(std::get<Choice>(parameter.domain), at_low));
}

}  // namespace hpsweep
