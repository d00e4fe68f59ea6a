#include "sweep/config/space.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>
#include <ranges>
#include <utility>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

constexpr double step_tolerance = 1e-9;
constexpr double normal_reach = 4;  // In deviations.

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

double fraction(double number, double low, double high, bool log) {
  if (log) return (std::log(number) - std::log(low)) / (std::log(high) - std::log(low));
  return (number / 2 - low / 2) / (high / 2 - low / 2);  // Halved, so that no width overflows.
}

// These two go between a probability and the fraction of the way from one cut-off to the other.
double normal_quantile(double unit) {
  constexpr double reach = normal_reach / std::numbers::sqrt2;
  const double centred = 2 * std::clamp(unit, 0.0, 1.0) - 1;
  return 0.5 + boost::math::erf_inv(centred * std::erf(reach)) / (2 * reach);
}

double normal_probability(double share) {
  constexpr double reach = normal_reach / std::numbers::sqrt2;
  return 0.5 + std::erf((2 * share - 1) * reach) / (2 * std::erf(reach));
}

// Widened by half a step, so that the two ends get whole cells too.
std::pair<double, double> ends_of_log_cells(const Range& range, double cells) {
  return {std::max(range.low - range.step / 2, range.low / 2),
          range.low + (cells - 0.5) * range.step};
}

}  // namespace

Range Range::around(Normal normal, bool log) {
  const auto end = [&](double deviations) {
    const double number = normal.mean + deviations * normal.deviation;
    return log ? std::exp(number) : number;
  };
  return {.low = end(-normal_reach), .high = end(normal_reach), .log = log, .normal = normal};
}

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
    if (range->normal) unit = normal_quantile(unit);
    return {std::clamp(interpolate(range->low, range->high, unit, range->log), range->low,
                       range->high)};
  }
  const auto last = static_cast<double>(*count - 1);
  double index = std::floor(unit * (last + 1));
  if (range && range->log && last > 0) {
    const auto [low, high] = ends_of_log_cells(*range, last + 1);
    index = std::round((interpolate(low, high, unit, true) - range->low) / range->step);
  }
  return at(static_cast<std::uint64_t>(std::clamp(index, 0.0, last)));
}

double Parameter::to_unit(const Value& value) const {
  const auto cells = static_cast<double>(size().value_or(0));
  if (const auto* choice = std::get_if<Choice>(&domain)) {
    const auto found = std::ranges::find(choice->options, value);
    if (found == choice->options.end()) return NAN;
    return (static_cast<double>(found - choice->options.begin()) + 0.5) / cells;
  }
  const auto& range = std::get<Range>(domain);
  const auto given = as_number(value);
  if (!given || std::isnan(*given)) return NAN;
  if (cells == 1) return 0.5;
  const double number = std::clamp(*given, range.low, range.high);
  if (cells == 0) {
    const double share = fraction(number, range.low, range.high, range.log);
    return range.normal ? normal_probability(share) : share;
  }
  const double index = std::min(std::round((number - range.low) / range.step), cells - 1);
  if (!range.log) return (index + 0.5) / cells;
  const auto [low, high] = ends_of_log_cells(range, cells);
  return fraction(range.low + index * range.step, low, high, true);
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

std::optional<Value> Parameter::own_form(const Value& value) const {
  const auto* range = std::get_if<Range>(&domain);
  if (!range) {
    for (std::uint64_t i = 0; i < size(); ++i) {
      if (at(i) == value) return at(i);
    }
    return std::nullopt;
  }
  const auto number = as_number(value);
  if (!number) return std::nullopt;
  if (range->step == 0) return can_take(value) ? std::optional(Value{*number}) : std::nullopt;
  const double steps = (*number - range->low) / range->step, index = std::round(steps);
  const bool on_step = std::abs(steps - index) < 1e-6;
  if (!on_step || index < 0 || index >= static_cast<double>(*size())) return std::nullopt;
  return at(static_cast<std::uint64_t>(index));
}

bool Parameter::active(const Params& earlier) const {
  return std::ranges::all_of(when, [&](const Condition& condition) {
    const Value* value = find_named(earlier, condition.parent);
    return value && std::ranges::count(condition.values, *value) > 0;
  });
}

std::vector<Parameter> Space::all() const {
  std::vector<Parameter> both = parameters;
  both.insert(both.end(), derived.begin(), derived.end());
  return both;
}

Params Space::with_derived(Params params) const {
  for (const Parameter& parameter : derived) {
    std::erase_if(params, [&](const Value::Entry& entry) { return entry.name == parameter.name; });
    if (!parameter.active(params)) continue;
    if (auto value = std::get<Expression>(parameter.domain).evaluate(params))
      params.push_back({parameter.name, std::move(*value)});
  }
  return params;
}

bool Space::allows(const Params& params) const {
  if (derived.empty()) return !unmet_requirement(params);
  const Params whole = with_derived(params);
  return !unmet_requirement(whole) && !undefined_in(whole);
}

const Expression* Space::unmet_requirement(const Params& params) const {
  // A requirement on an inactive parameter has nothing to rule out.
  const auto unmet = std::ranges::find_if(requirements, [&](const Expression& requirement) {
    return requirement.evaluate(params) == Value{false};
  });
  return unmet == requirements.end() ? nullptr : &*unmet;
}

const Parameter* Space::undefined_in(const Params& params) const {
  const auto undefined = std::ranges::find_if(derived, [&](const Parameter& parameter) {
    const Value* value = find_named(params, parameter.name);
    return value && !std::isfinite(as_number(*value).value_or(0));
  });
  return undefined == derived.end() ? nullptr : &*undefined;
}

Expression::Operand operand_of(const Parameter& parameter) {
  using enum Expression::Kind;
  if (const auto* range = std::get_if<Range>(&parameter.domain))
    return {range->integer ? whole : real};
  if (const auto* formula = std::get_if<Expression>(&parameter.domain)) return {formula->kind()};
  const auto* choice = std::get_if<Choice>(&parameter.domain);
  Expression::Operand operand{flag, choice ? choice->options : Value::List{}};
  for (const Value& value : choice ? choice->options : Value::List{parameter.at(0)}) {
    if (!is_none(value)) operand.kind = std::max(operand.kind, kind_of_value(value));
  }
  return operand;
}

Expression formula_over(const Space& space, const std::string& text) {
  const std::vector<Parameter> all = space.all();
  return {text, parameter_names(all), [&](const std::string& name) {
            return operand_of(*std::ranges::find(all, name, &Parameter::name));
          }};
}

void keep_inputs(Params& params, const Expression& formula) {
  std::erase_if(params, [&](const auto& entry) {
    return std::ranges::count(formula.inputs(), entry.name) == 0;
  });
}

std::vector<Params> combinations_of(const Space& space, std::vector<std::string> names) {
  constexpr double most = 10'000;
  const std::vector<Parameter> all = space.all();
  std::vector<const Parameter*> needed;
  for (const Parameter& parameter : std::views::reverse(all)) {
    if (std::ranges::count(names, parameter.name) == 0) continue;
    for (const Condition& condition : parameter.when) names.push_back(condition.parent);
    if (const auto* formula = std::get_if<Expression>(&parameter.domain)) {
      names.insert(names.end(), formula->inputs().begin(), formula->inputs().end());
    } else {
      needed.insert(needed.begin(), &parameter);
    }
  }
  const auto count_with = [&](std::uint64_t each) {
    double count = 1;
    for (const Parameter* it : needed)
      count *= static_cast<double>(std::min(it->size().value_or(each), each));
    return count;
  };
  std::uint64_t each = most;
  while (each > 2 && count_with(each) > most) each -= std::max<std::uint64_t>(each / 8, 1);

  std::vector<Params> combinations(1);
  for (const Parameter* parameter : needed) {
    const std::uint64_t count = std::min(parameter->size().value_or(each), each);
    const bool takes_all = parameter->size() == count;
    for (const Params& earlier : std::exchange(combinations, {})) {
      const bool is_active = parameter->active(earlier);
      for (std::uint64_t i = 0; i < (is_active ? count : 1) && std::ssize(combinations) < 8 * most;
           ++i) {
        Params& params = combinations.emplace_back(earlier);
        if (!is_active) continue;
        const double unit = static_cast<double>(i) / static_cast<double>(count - 1);
        params.push_back(
            {parameter->name, takes_all ? parameter->at(i) : parameter->from_unit(unit)});
      }
    }
  }
  std::erase_if(combinations, [&](const Params& params) { return !space.allows(params); });
  for (Params& params : combinations) params = space.with_derived(std::move(params));
  return combinations;
}

Space pinned(Space space, const Params& values) {
  for (Parameter& parameter : space.parameters) {
    const Value* value = find_named(values, parameter.name);
    if (!value) continue;
    parameter.domain = *value;
    parameter.guess.reset();
  }
  return space;
}

std::vector<Params> probes_of(const Space& space) {
  Random random(0);
  std::vector<Params> probes(200);
  for (int attempt = 0; Params& params : probes) {
    for (const Parameter& parameter : space) {
      const double unit = attempt < 2 ? attempt : random.uniform();
      if (parameter.active(params)) params.push_back({parameter.name, parameter.from_unit(unit)});
    }
    params = space.with_derived(std::move(params));
    ++attempt;
  }
  return probes;
}

std::vector<std::string> parameter_names(const std::vector<Parameter>& parameters) {
  std::vector<std::string> names;
  names.reserve(parameters.size());
  for (const Parameter& parameter : parameters) names.push_back(parameter.name);
  return names;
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
  for (int draw = 0; draw < 10'000 && (draw == 0 || !space.allows(params)); ++draw) {
    const Random stream = draw == 0 ? random : random.fork("again").fork(draw);
    params.clear();
    for (const Parameter& parameter : space) {
      if (!parameter.active(params)) continue;
      params.push_back(
          {parameter.name, parameter.from_unit(stream.fork(parameter.name).uniform())});
    }
  }
  return params;
}

}  // namespace hpsweep
