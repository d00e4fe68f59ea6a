#include "sweep/config/declaration.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

constexpr double largest_exact_integer = 0x1p52;

const std::vector<std::string> range_keywords{"uniform", "loguniform", "int",       "logint",
                                              "choice",  "normal",     "lognormal", "expr"};

bool is_range_keyword(const Value::Entry& entry) {
  return std::ranges::count(range_keywords, entry.name) > 0;
}

Range read_normal(const Document& document, const KeyPath& path, const std::string& kind,
                  const Value& given) {
  const bool log = kind == "lognormal";
  const auto* pair = as<Value::List>(given);
  const auto number = [&](std::size_t i) {
    return pair && pair->size() == 2 ? as_number((*pair)[i]).value_or(NAN) : NAN;
  };
  const Range range = Range::around({number(0), number(1)}, log);
  if (!(range.low < range.high) || !std::isfinite(range.high - range.low) ||
      (log && range.low == 0)) {
    reject_parameter(
        document, path,
        fmt::format("has {0} = {1}; write {0} = [mean, deviation]{2}, with a deviation above 0",
                    kind, first_line(to_toml(given), 60),
                    log ? " of the natural logarithm, such as [-7, 1]" : ""));
  }
  return range;
}

Range read_range(const Document& document, const KeyPath& path, const std::string& kind,
                 const Value& bounds, const Value* step) {
  Range range{.integer = kind.ends_with("int"), .log = kind.starts_with("log")};
  const auto number = [&](const Value& value) {
    const auto given = as_number(value);
    if (!given || !std::isfinite(*given)) {
      reject_parameter(document, path,
                       fmt::format("has {} in its range; use finite numbers, without quotes",
                                   first_line(to_toml(value), 60)));
    }
    if (range.integer && (!as_integer(value) || std::abs(*given) > largest_exact_integer)) {
      reject_parameter(
          document, path,
          fmt::format("has {} in an integer range; use whole numbers up to 2^52, or {}",
                      to_toml(value), range.log ? "loguniform" : "uniform"));
    }
    return *given;
  };
  const auto* ends = as<Value::List>(bounds);
  if (!ends || ends->size() != 2) {
    reject_parameter(
        document, path,
        fmt::format("needs two ends; write {} = [low, high], or list values in a choice", kind));
  }
  range.low = number(ends->front());
  range.high = number(ends->back());
  range.step = step ? number(*step) : range.integer ? 1 : 0;
  if (range.low > range.high) {
    reject_parameter(document, path,
                     fmt::format("has a reversed range; write {} = [{}, {}]", kind,
                                 to_toml(ends->back()), to_toml(ends->front())));
  }
  if (range.log && range.low <= 0) {
    reject_parameter(document, path,
                     fmt::format("has {} from {}, which has no logarithm; start above 0, or use {}",
                                 kind, to_toml(ends->front()), kind.substr(3)));
  }
  const double width = range.high - range.low;
  if (step && (range.step <= 0 || (width > 0 && range.step > width * (1 + 1e-9)) ||
               width / range.step > 2 * largest_exact_integer)) {
    reject_parameter(
        document, path,
        fmt::format("has step = {}, which does not fit its range; use one above 0 and up "
                    "to {:g}, or none",
                    to_toml(*step), width));
  }
  return range;
}

Choice evenly_spaced(const Document& document, const KeyPath& path, const Range& range,
                     const Value& given) {
  const std::int64_t count = as_integer(given).value_or(0);
  if (count < 2 || count > 1000) {
    reject_parameter(
        document, path,
        fmt::format("has count = {}; make it a whole number from 2 to 1,000, or use a step",
                    first_line(to_toml(given), 60)));
  }
  Choice choice;
  for (std::int64_t i = 0; i < count; ++i) {
    const double unit = static_cast<double>(i) / static_cast<double>(count - 1);
    double number = range.log ? std::exp(std::lerp(std::log(range.low), std::log(range.high), unit))
                              : std::lerp(range.low, range.high, unit);
    // Without the last bits that arithmetic leaves, as in 0.0010000000000000002 or 1e-17.
    if (!range.log && std::abs(number) < 1e-12 * (range.high - range.low)) number = 0;
    if (!range.integer) number = *parse_number<double>(fmt::format("{:.12g}", number));
    if (i == 0 || i == count - 1) number = i == 0 ? range.low : range.high;
    const Value value = range.integer ? Value{std::int64_t{std::llround(number)}} : Value{number};
    if (i > 0 && value == choice.options.back()) {
      reject_parameter(
          document, path,
          fmt::format("has count = {}, which gives {} twice; lower it, or widen the range", count,
                      to_toml(value)));
    }
    choice.options.push_back(value);
  }
  return choice;
}

void read_conditions(const Value::Table& table, const std::string& prefix,
                     std::vector<Condition>& conditions) {
  for (const auto& [key, value] : table) {
    if (const auto* nested = as<Value::Table>(value); nested && !is_none(value)) {
      read_conditions(*nested, prefix + key + ".", conditions);
    } else {
      const auto* list = as<Value::List>(value);
      conditions.push_back({prefix + key, list ? *list : Value::List{value}});
    }
  }
}

}  // namespace

std::string parameter_name(const KeyPath& path) {
  return join({path.begin() + 1, path.end()}, ".");
}

KeyPath path_of_parameter(const std::string& name) {
  KeyPath path{"params"};
  for (const std::string_view part : split(name, '.')) path.emplace_back(part);
  return path;
}

void reject_parameter(const Document& document, const KeyPath& path, const std::string& message) {
  document.reject_at(path, key_text(path) + " " + message);
}

bool is_modifier(const Value::Entry& entry) {
  return entry.name == "step" || entry.name == "count" || entry.name == "when" ||
         entry.name == "guess";
}

// In a namespace, `normal` and `expr` may be names of constants.
bool declares_parameter(const Value::Table& table) {
  const bool only_keywords = std::ranges::all_of(table, [](const Value::Entry& entry) {
    return is_range_keyword(entry) || is_modifier(entry);
  });
  return std::ranges::any_of(table, [&](const Value::Entry& entry) {
    if (entry.name == "expr") return only_keywords && as<std::string>(entry.value) != nullptr;
    if (entry.name.ends_with("normal") && !(only_keywords && as<Value::List>(entry.value)))
      return false;
    return is_range_keyword(entry);
  });
}

Parameter read_declaration(const Document& document, const KeyPath& path) {
  const Value::Table& table = *as<Value::Table>(*document.find(path));
  const auto& [kind, bounds] = *std::ranges::find_if(table, is_range_keyword);
  std::vector<std::string> keys{kind, "when"};
  if (kind != "expr") keys.emplace_back("guess");
  if (kind.ends_with("uniform") || kind.ends_with("int"))
    keys.insert(keys.end(), {"step", "count"});
  for (const Value::Entry& entry : table) {
    if (std::ranges::count(keys, entry.name) > 0) continue;
    if (is_range_keyword(entry)) {
      reject_parameter(document, path,
                       fmt::format("has both {} and {}; keep one", kind, entry.name));
    }
    if (is_modifier(entry)) {
      reject_parameter(
          document, path,
          fmt::format("has a {}, which {} does not take; remove it", entry.name, kind));
    }
    reject_parameter(
        document, path,
        fmt::format("has the unknown key {}; {}", entry.name, suggestion(entry.name, keys)));
  }
  Parameter parameter;
  if (kind == "choice") {
    const auto* options = as<Value::List>(bounds);
    if (!options || options->empty()) {
      reject_parameter(document, path,
                       "has an empty choice; list its values, as in choice = [32, 64]");
    }
    parameter.domain = Choice{*options};
  } else if (kind.ends_with("normal")) {
    parameter.domain = read_normal(document, path, kind, bounds);
  } else if (kind != "expr") {
    const Range range = read_range(document, path, kind, bounds, find_named(table, "step"));
    const Value* count = find_named(table, "count");
    if (count && find_named(table, "step"))
      reject_parameter(document, path, "has both step and count; keep one");
    parameter.domain = range;
    if (count) parameter.domain = evenly_spaced(document, path, range, *count);
  }
  if (const Value* guess = find_named(table, "guess")) {
    parameter.guess = parameter.own_form(*guess);
    if (!parameter.guess) {
      reject_parameter(
          document, path,
          fmt::format("has guess = {}, which is not a value of {}; change one of the two",
                      first_line(to_toml(*guess), 60),
                      first_line(to_toml(declaration(parameter)), 100)));
    }
  }
  if (const Value* when = find_named(table, "when")) {
    const auto* conditions = as<Value::Table>(*when);
    if (!conditions)
      reject_parameter(document, path,
                       R"(has a malformed `when`; write when = { optimizer = "sgd" })");
    read_conditions(*conditions, "", parameter.when);
  }
  return parameter;
}

Value declaration(const Parameter& parameter) {
  if (const auto* constant = std::get_if<Value>(&parameter.domain)) return *constant;
  Value::Table table;
  const auto* range = std::get_if<Range>(&parameter.domain);
  if (const auto* formula = std::get_if<Expression>(&parameter.domain)) {
    table.push_back({"expr", {formula->text()}});
  } else if (range && range->normal) {
    table.push_back({range->log ? "lognormal" : "normal",
                     {Value::List{{range->normal->mean}, {range->normal->deviation}}}});
  } else if (range) {
    const auto number = [&](double given) {
      return range->integer ? Value{static_cast<std::int64_t>(given)} : Value{given};
    };
    table.push_back({std::string(range->log ? "log" : "") + (range->integer ? "int" : "uniform"),
                     {Value::List{number(range->low), number(range->high)}}});
    if (range->step != (range->integer ? 1 : 0)) table.push_back({"step", number(range->step)});
  } else {
    table.push_back({"choice", {std::get<Choice>(parameter.domain).options}});
  }
  if (parameter.guess) table.push_back({"guess", *parameter.guess});
  Value::Table when;
  for (const auto& [parent, values] : parameter.when) {
    const bool plain =
        values.size() == 1 && !as<Value::List>(values[0]) && !as<Value::Table>(values[0]);
    when.push_back({parent, plain ? values[0] : Value{values}});
  }
  if (!when.empty()) table.push_back({"when", {when}});
  return {table};
}

}  // namespace hpsweep
