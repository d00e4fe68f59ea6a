#include "sweep/config/foreign_ranges.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

// In lower case, with no underscores.
const std::map<std::string, std::string> keywords_meant{{"categorical", "choice"},
                                                        {"choice", "choice"},
                                                        {"choices", "choice"},
                                                        {"float", "uniform"},
                                                        {"gaussian", "normal"},
                                                        {"grid", "choice"},
                                                        {"gridsearch", "choice"},
                                                        {"int", "int"},
                                                        {"integer", "int"},
                                                        {"interval", "uniform"},
                                                        {"intuniform", "int"},
                                                        {"log", "loguniform"},
                                                        {"logint", "logint"},
                                                        {"lognormal", "lognormal"},
                                                        {"lograndint", "logint"},
                                                        {"loguniform", "loguniform"},
                                                        {"loguniformvalues", "loguniform"},
                                                        {"normal", "normal"},
                                                        {"qlograndint", "logint"},
                                                        {"qloguniform", "loguniform"},
                                                        {"qloguniformvalues", "loguniform"},
                                                        {"qrandint", "int"},
                                                        {"qrandn", "normal"},
                                                        {"quniform", "uniform"},
                                                        {"randint", "int"},
                                                        {"randn", "normal"},
                                                        {"range", "uniform"},
                                                        {"uniform", "uniform"},
                                                        {"values", "choice"}};

// Also for Optuna's suggest_float and FloatDistribution, and after a prefix such as "tune.".
std::optional<std::string> known_keyword(std::string_view word) {
  std::string bare = lower_case(word.substr(word.rfind('.') + 1));
  std::erase(bare, '_');
  if (bare.starts_with("suggest")) bare.erase(0, std::size("suggest") - 1);
  if (bare.ends_with("distribution")) bare.resize(bare.rfind("distribution"));
  const auto found = keywords_meant.find(bare);
  return found == keywords_meant.end() ? std::nullopt : std::optional(found->second);
}

std::string example(const std::string& keyword) {
  return fmt::format("{{ {} = [{}] }}", keyword,
                     keyword == "choice"           ? "a, b"
                     : keyword.ends_with("normal") ? "mean, deviation"
                                                   : "low, high");
}

// As in "tune.loguniform(1e-4, 0.1)" or "tag(log, interval(1e-4, 0.1))".
std::optional<std::string> range_in_call(std::string_view text) {
  const auto open = text.find('(');
  if (open == text.npos || !text.ends_with(')')) return std::nullopt;
  const std::string_view function = trim(text.substr(0, open));
  if (function == "tag" || function == "sort" || function == "shuffle") {
    return example(text.find("log") != text.npos ? "loguniform" : "choice");
  }
  const auto keyword = known_keyword(function);
  if (!keyword) return std::nullopt;
  if (text.find("log=True") != text.npos && (keyword == "uniform" || keyword == "int"))
    return example("log" + *keyword);
  return example(*keyword);
}

// The keyword that a key such as `distribution` or `log` asks for.
std::string keyword_for_ends(const Value::Table& table, bool whole) {
  bool log = false;
  for (const auto& [key, value] : table) {
    const std::string text = lower_case(to_plain_text(value));
    if (key.starts_with("log")) log = text == "true";
    if (!as<std::string>(value)) continue;
    log = log || text.find("log") != text.npos;
    whole = text.find("int") != text.npos || (whole && !known_keyword(text));
  }
  return fmt::format("{}{}", log ? "log" : "", whole ? "int" : "uniform");
}

std::optional<std::string> range_in_table(const Value::Table& table) {
  for (const auto& [low_key, high_key] :
       {std::pair("min", "max"), {"low", "high"}, {"lower", "upper"}, {"minval", "maxval"}}) {
    const Value *low = find_named(table, low_key), *high = find_named(table, high_key);
    if (!low || !high || !as_number(*low) || !as_number(*high)) continue;
    const bool whole = as<std::int64_t>(*low) && as<std::int64_t>(*high);
    return to_toml({Value::Table{{keyword_for_ends(table, whole), {Value::List{*low, *high}}}}});
  }
  for (const auto& [key, value] : table) {
    const bool names_kind = key == "distribution" || key == "type" || key == "_type";
    const auto kind = names_kind ? known_keyword(to_plain_text(value)) : std::nullopt;
    // `init = { type = "normal", std = 0.02 }` is a setting of a model.
    const bool has_values = std::ranges::any_of(table, [](const Value::Entry& entry) {
      return as<Value::List>(entry.value) || entry.name == "sigma";
    });
    if (kind && has_values) return example(*kind);
    const auto keyword = known_keyword(key == "bounds" ? "range" : key);
    const bool alone = table.size() == 1 || keyword == "choice" || find_named(table, "guess");
    if (keyword && alone && as<Value::List>(value)) return example(*keyword);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> range_keyword_meant(std::string_view word) {
  // An interval or a normal may well be a constant of the model, and gets only a warning.
  auto known = known_keyword(word);
  if (known) return word == "interval" || known->ends_with("normal") ? std::nullopt : known;
  return nearest_word(lower_case(word), {"uniform", "loguniform", "logint", "choice"});
}

std::optional<std::string> range_meant(const Value& value) {
  if (const auto* text = as<std::string>(value)) return range_in_call(trim(*text));
  const auto* table = as<Value::Table>(value);
  return table ? range_in_table(*table) : std::nullopt;
}

}  // namespace hpsweep
