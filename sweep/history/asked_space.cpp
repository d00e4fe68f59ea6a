#include "sweep/history/asked_space.hpp"

#include <algorithm>
#include <cmath>

namespace hpsweep {
namespace {

// After the first examples, only those that correct the inference are kept.
constexpr std::size_t first_examples = 100, most_examples = 1000;
constexpr std::uint64_t most_parent_values = 256;

using Domain = decltype(Parameter::domain);
// An example's value of each parameter, or null.
using Example = std::vector<const Value*>;
using Examples = std::vector<const Example*>;

// An example ends before the parameters that were first asked for later.
const Value* value_in(const Example& example, std::size_t column) {
  return column < example.size() ? example[column] : nullptr;
}

Domain domain_of(const Distribution& given) {
  if (!given.choices.empty()) return Choice{given.choices};
  return Range{given.low, given.high, given.step, given.integer, given.log};
}

Range spanning(const Range& a, const Range& b) {
  Range both{.low = std::min(a.low, b.low),
             .high = std::max(a.high, b.high),
             .integer = a.integer && b.integer,
             .log = a.log && b.log};
  const bool same_steps = a.step > 0 && a.step == b.step &&
                          std::abs(std::remainder(a.low - b.low, a.step)) < 1e-9 * a.step;
  both.step = same_steps ? a.step : both.integer ? 1 : 0;
  return both;
}

Domain spanning(Domain known, const Domain& asked) {
  if (known.index() != asked.index()) return known;
  if (const auto* range = std::get_if<Range>(&known))
    return spanning(*range, std::get<Range>(asked));
  auto& options = std::get<Choice>(known).options;
  for (const Value& option : std::get<Choice>(asked).options) {
    if (std::ranges::count(options, option) == 0) options.push_back(option);
  }
  return known;
}

// The parent's values with which a child is asked for. Nothing if an asker lacks the parent.
std::optional<std::vector<Value>> values_that_ask(const Parameter& parent, std::size_t column,
                                                  const Examples& askers, const Examples& others) {
  std::vector<Value> values;
  for (const Example* asker : askers) {
    const Value* value = value_in(*asker, column);
    if (!value || !parent.can_take(*value)) return std::nullopt;
    if (std::ranges::count(values, *value) == 0) values.push_back(*value);
  }
  if (!std::holds_alternative<Range>(parent.domain)) return values;

  // A count of layers has a threshold, so values that no trial has had go with their neighbours.
  const auto [least, greatest] = std::ranges::minmax(values, {}, as_number);
  bool bounded_below = false, bounded_above = false;
  for (const Example* other : others) {
    const Value* value = value_in(*other, column);
    const auto number = value ? as_number(*value) : std::nullopt;
    bounded_below = bounded_below || (number && number < as_number(least));
    bounded_above = bounded_above || (number && number > as_number(greatest));
  }
  values.clear();
  for (std::uint64_t i = 0; i < *parent.size(); ++i) {
    const auto number = as_number(parent.at(i));
    if ((!bounded_below || number >= as_number(least)) &&
        (!bounded_above || number <= as_number(greatest)))
      values.push_back(parent.at(i));
  }
  return values;
}

// Conditions on the parameters before `child` that every asker meets, and none of the others. It
// takes the condition that rules out most of the others, until none is left.
std::optional<std::vector<Condition>> separate(const std::vector<Parameter>& parameters,
                                               std::size_t child, const Examples& askers,
                                               Examples others) {
  std::vector<Condition> conditions;
  while (!others.empty()) {
    std::optional<Condition> best;
    Examples best_left = others;
    std::uint64_t best_size = 0;
    for (std::size_t column = 0; column < child; ++column) {
      const auto lacks_it = [&](const Example* asker) { return !value_in(*asker, column); };
      if (std::ranges::any_of(askers, lacks_it)) continue;
      const auto size = parameters[column].size();
      if (!size || *size > most_parent_values) continue;
      auto values = values_that_ask(parameters[column], column, askers, others);
      if (!values) continue;
      Examples left = others;
      std::erase_if(left, [&](const Example* other) {
        const Value* value = value_in(*other, column);
        return !value || std::ranges::count(*values, *value) == 0;
      });
      // A parent with many values more often fits by chance.
      if (std::pair(left.size(), *size) >= std::pair(best_left.size(), best_size)) continue;
      best = {parameters[column].name, std::move(*values)};
      best_left = std::move(left);
      best_size = *size;
    }
    if (!best) return std::nullopt;
    conditions.push_back(std::move(*best));
    others = std::move(best_left);
  }
  return conditions;
}

}  // namespace

bool is_sound(const Distribution& distribution) {
  const auto& [low, high, step, integer, log, choices] = distribution;
  if (!choices.empty()) return true;
  const auto is_whole = [](double x) { return std::trunc(x) == x && std::abs(x) <= 0x1p52; };
  return std::isfinite(low) && std::isfinite(high) && low <= high && (!log || low > 0) &&
         (step == 0 || (step > 0 && std::isfinite(step) && (high - low) / step <= 0x1p53)) &&
         (!integer || (is_whole(low) && is_whole(high) && is_whole(step) && step >= 1));
}

void AskedSpace::ask(const std::string& name, const Distribution& distribution, int code) {
  if (code > code_) {
    examples_.clear();
    for (ParameterState& state : states_) state.unexplained = false;
  }
  code_ = std::max(code_, code);
  const Domain asked = domain_of(distribution);
  const auto known = index_.find(name);
  if (known == index_.end()) {
    if (parameters_.size() == most_parameters) return;
    index_.emplace(name, parameters_.size());
    parameters_.push_back({name, asked});
    states_.push_back({code});
    ++version_;
    return;
  }
  Domain& domain = parameters_[known->second].domain;
  int& known_code = states_[known->second].code;
  const bool is_edited = code > known_code;
  if (code < std::exchange(known_code, std::max(known_code, code)) || domain == asked) return;
  Domain now = is_edited ? asked : spanning(domain, asked);
  if (now == domain) return;
  domain = std::move(now);
  ++version_;
}

std::vector<const Value*> AskedSpace::by_column(const Params& asked) const {
  Example values(parameters_.size());
  for (const auto& [name, value] : asked) {
    if (const auto column = index_.find(name); column != index_.end())
      values[column->second] = &value;
  }
  return values;
}

// Only the conditions that this trial contradicts are inferred again, since the others hold for it
// too.
void AskedSpace::learn(const Params& asked) {
  if (examples_.size() == most_examples) return;
  auto example = std::make_shared<AskedValues>(asked);
  example->columns = by_column(example->params);
  std::vector<std::size_t> mistaken;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (!states_[i].unexplained && (example->columns[i] != nullptr) != parameters_[i].active(asked))
      mistaken.push_back(i);
  }
  if (mistaken.empty() && examples_.size() >= first_examples) return;
  examples_.push_back(std::move(example));
  for (const std::size_t child : mistaken) infer_conditions(child);
}

void AskedSpace::infer_conditions(std::size_t child) {
  Examples askers, others;
  for (const auto& example : examples_)
    (value_in(example->columns, child) ? askers : others).push_back(&example->columns);
  // The trial that asked for it is still running, or ran code that has since been edited.
  if (askers.empty()) return;
  const auto conditions = separate(parameters_, child, askers, std::move(others));
  states_[child].unexplained = !conditions;
  std::vector<Condition> when = conditions.value_or(std::vector<Condition>{});
  if (when == parameters_[child].when) return;
  parameters_[child].when = std::move(when);
  ++version_;
}

}  // namespace hpsweep
