#include "sweep/config/foreign_range.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/base/text.hpp"
#include "sweep/config/declaration.hpp"

namespace hpsweep {
namespace {

// Ours have this shape, so the name of the list does not matter: { randint = [1, 4], step = 2 }.
bool is_one_list(const Value::Table& table) {
  const auto list = std::ranges::find_if_not(table, is_modifier);
  return std::ranges::count_if(table, is_modifier) + 1 == std::ssize(table) &&
         as<Value::List>(list->value);
}

// Two such keys, or one that holds a list: { min = 0, max = 1 } or { values = [1, 2] }.
bool has_keys_of_range(const Value::Table& table) {
  constexpr std::array words{"min",   "max", "minval", "maxval", "low",    "high",  "lower",
                             "upper", "mu",  "values", "_value", "bounds", "range", "distribution"};
  int signs = 0;
  for (const auto& [key, value] : table) {
    if (std::ranges::count(words, key) > 0 && !as<Value::Table>(value))
      signs += as<Value::List>(value) ? 2 : 1;
  }
  return signs >= 2;
}

// As in "tune.loguniform(1e-4, 0.1)" or "tag(log, interval(0.1, 1))", and not "Linear(8, 4)".
bool calls_range(std::string_view text) {
  constexpr std::array parts{"uniform(", "normal(",   "randint(",     "randn(",        "choice(",
                             "range(",   "interval(", "grid_search(", "distribution(", "suggest_"};
  const std::string lower = lower_case(trim(text));
  return lower.ends_with(')') && lower.find(',') != lower.npos &&
         std::ranges::any_of(parts, [&](auto part) { return lower.find(part) != lower.npos; });
}

}  // namespace

void refuse_foreign_range(const Document& document, const KeyPath& path) {
  const Value& value = *document.find(path);
  const auto* table = as<Value::Table>(value);
  const auto* text = as<std::string>(value);
  const bool is_range =
      table ? (document.is_inline(path) && is_one_list(*table)) || has_keys_of_range(*table)
            : text && calls_range(*text);
  if (!is_range || document.is_stored(path)) return;
  const std::string as_constant =
      table ? fmt::format("constants, quote their whole names under [params], as in {} = {}",
                          toml_key(parameter_name(path) + "." + table->front().name),
                          first_line(to_toml(table->front().value), 60))
            : fmt::format("this text, write {{ choice = [{}] }}", first_line(to_toml(value), 100));
  reject_parameter(document, path,
                   "looks like a range, but is not in one of hpsweep's forms; write "
                   "{ choice = [a, b] }, { uniform = [low, high] } or the same with loguniform, "
                   "int or logint, or { normal = [mean, deviation] }. If you mean " +
                       as_constant);
}

}  // namespace hpsweep
