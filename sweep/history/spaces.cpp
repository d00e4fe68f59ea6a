#include "sweep/history/spaces.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace hpsweep {
namespace {

bool covers(const Parameter& parameter, const Value& value) {
  if (std::holds_alternative<Expression>(parameter.domain)) return true;
  const auto* range = std::get_if<Range>(&parameter.domain);
  if (!range) return parameter.can_take(value);
  return as_number(value) >= range->low && as_number(value) <= range->high;
}

void cover(Parameter& parameter, const std::vector<const Value*>& uncovered) {
  constexpr std::size_t most_listed_numbers = 12;
  const auto* range = std::get_if<Range>(&parameter.domain);
  std::vector<Value> values;
  std::set<std::string> seen;
  const auto add = [&](const Value& value) {
    if (seen.insert(to_toml(value)).second) values.push_back(value);
  };
  for (std::uint64_t i = 0; !range && i < *parameter.size(); ++i) add(parameter.at(i));
  for (const Value* value : uncovered) add(*value);

  const auto is_finite = [](const Value& it) { return std::isfinite(as_number(it).value_or(NAN)); };
  if (!range && (values.size() <= most_listed_numbers || !std::ranges::all_of(values, is_finite))) {
    if (values.size() > 1) parameter.domain = Choice{std::move(values)};
    return;
  }
  Range wide = range ? *range : Range{.low = HUGE_VAL, .high = -HUGE_VAL};
  for (const Value& value : values) {
    if (!is_finite(value)) continue;
    wide.low = std::min(wide.low, *as_number(value));
    wide.high = std::max(wide.high, *as_number(value));
    wide.integer = wide.integer && as_integer(value);
  }
  parameter.domain =
      Range{wide.low, wide.high, wide.integer ? 1.0 : 0, wide.integer, wide.log && wide.low > 0};
}

}  // namespace

Space space_in_force(const Config& config, const History& history) {
  Space space = config.space;
  const std::vector<Parameter> declared = space.all();
  for (const Parameter& asked : history.changes().asked().parameters()) {
    if (std::ranges::count(declared, asked.name, &Parameter::name) > 0) continue;
    Parameter& parameter = space.parameters.emplace_back(asked);
    // A searcher does not see the derived parameters.
    std::erase_if(parameter.when, [&](const Condition& condition) {
      return std::ranges::count(space.derived, condition.parent, &Parameter::name) > 0;
    });
  }
  return space;
}

Config config_for_views(Config config, const History& history) {
  if (!history.changes().has_changed() && history.changes().asked().parameters().empty())
    return config;
  config.scheduler.changes_params =
      config.scheduler.changes_params || !history.checkpoints().copies().empty();
  Space& space = config.space = space_in_force(config, history);
  std::map<std::string, std::size_t> index;
  for (const Parameter& parameter : space) index.emplace(parameter.name, index.size());
  std::map<std::size_t, std::vector<const Value*>> uncovered;
  for (TrialId id = 0; id < history.size(); ++id) {
    for (const auto& [name, value] : history[id].params) {
      if (std::ranges::count(space.derived, name, &Parameter::name) > 0) continue;
      if (!index.contains(name)) {
        // Names that differ from trial to trial would make the tables grow with their square.
        if (index.size() >= 2 * AskedSpace::most_parameters) continue;
        index.emplace(name, index.size());
        space.parameters.push_back({name, value});
      }
      if (!covers(space[index[name]], value)) uncovered[index[name]].push_back(&value);
    }
  }
  for (const auto& [place, values] : uncovered) cover(space.parameters[place], values);
  return config;
}

}  // namespace hpsweep
