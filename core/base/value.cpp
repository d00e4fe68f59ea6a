#include "core/base/value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace hpsweep {
namespace {

enum class Syntax { toml, json };

// The escapes that TOML and JSON have in common.
std::string in_quotes(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else if (c == '\n') {
      out += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      out += fmt::format("\\u{:04x}", byte);
    } else {
      out += c;
    }
  }
  return out + '"';
}

std::string render(const Value& value, Syntax syntax) {
  const bool json = syntax == Syntax::json;
  if (const auto* flag = as<bool>(value)) return *flag ? "true" : "false";
  if (const auto* integer = as<std::int64_t>(value)) return std::to_string(*integer);
  if (const auto* text = as<std::string>(value)) return in_quotes(*text);
  if (const auto* number = as<double>(value)) {
    if (!json || std::isfinite(*number)) return number_text(*number);
    if (std::isnan(*number)) return "NaN";
    return *number > 0 ? "Infinity" : "-Infinity";
  }
  if (json && is_none(value)) return "null";
  std::string items;
  if (const auto* list = as<Value::List>(value)) {
    for (const Value& item : *list) items += (items.empty() ? "" : ", ") + render(item, syntax);
    return "[" + items + "]";
  }
  for (const auto& [name, item] : *as<Value::Table>(value)) {
    if (!items.empty()) items += ", ";
    items += (json ? in_quotes(name) + ": " : toml_key(name) + " = ") + render(item, syntax);
  }
  return json || items.empty() ? "{" + items + "}" : "{ " + items + " }";
}

}  // namespace

std::optional<double> as_number(const Value& value) {
  if (const auto* integer = as<std::int64_t>(value)) return static_cast<double>(*integer);
  if (const auto* number = as<double>(value)) return *number;
  return std::nullopt;
}

std::optional<std::int64_t> as_integer(const Value& value) {
  if (const auto* integer = as<std::int64_t>(value)) return *integer;
  const auto* number = as<double>(value);
  if (!number || std::trunc(*number) != *number || std::abs(*number) >= 0x1p63) return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

Value none_value() { return {Value::Table{{"none", {true}}}}; }

bool is_none(const Value& value) { return as<Value::Table>(value) && value == none_value(); }

bool operator==(const Value& left, const Value& right) {
  if (const auto a = as_integer(left), b = as_integer(right); a || b) return a == b;
  if (const auto *a = as<double>(left), *b = as<double>(right); a && b) {
    return *a == *b || (std::isnan(*a) && std::isnan(*b));
  }
  if (const auto *a = as<Value::Table>(left), *b = as<Value::Table>(right); a && b) {
    return std::ranges::is_permutation(*a, *b);
  }
  return left.data == right.data;
}

bool operator==(const Value::Entry& left, const Value::Entry& right) {
  return left.name == right.name && left.value == right.value;
}

const Value* find_named(const Value::Table& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Value::Entry::name);
  return found == table.end() ? nullptr : &found->value;
}

Value* find_named(Value::Table& table, std::string_view name) {
  return const_cast<Value*>(find_named(std::as_const(table), name));
}

const double* find_named(const Metrics& metrics, std::string_view name) {
  const auto found = std::ranges::find(metrics, name, &Metrics::value_type::first);
  return found == metrics.end() ? nullptr : &found->second;
}

void merge(Metrics& metrics, const Metrics& more) {
  for (const auto& [name, value] : more) {
    const auto known = std::ranges::find(metrics, name, &Metrics::value_type::first);
    if (known != metrics.end()) {
      known->second = value;
    } else {
      metrics.emplace_back(name, value);
    }
  }
}

std::string number_text(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::to_string(number);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string to_toml(const Value& value) { return render(value, Syntax::toml); }

std::string toml_key(std::string_view name) {
  const bool bare = !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return c < 0x80 && (std::isalnum(c) != 0 || c == '_' || c == '-');
  });
  return bare ? std::string(name) : in_quotes(name);
}

std::string to_json(const Value& value) { return render(value, Syntax::json); }

std::string to_plain_text(const Value& value) {
  if (const auto* text = as<std::string>(value)) return *text;
  if (const auto* number = as<double>(value)) return number_text(*number);
  return is_none(value) ? "None" : to_json(value);
}

}  // namespace hpsweep
