#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "hpsweep/value.hpp"

namespace hpsweep {

template <class T>
const T* as(const Value& value) {
  return std::get_if<T>(&value.data);
}

// These two read 1 as 1.0 and 1e3 as 1000.
std::optional<double> as_number(const Value& value);
std::optional<std::int64_t> as_integer(const Value& value);

// Numbers compare by value, so 1 equals 1.0; NaN equals itself.
bool operator==(const Value& left, const Value& right);

// The value under `name` in a Table, Params or Metrics, or null.
template <class Pairs>
auto* find_named(Pairs& pairs, std::string_view name) {
  const auto found = std::find_if(pairs.begin(), pairs.end(),
                                  [&](const auto& pair) { return pair.first == name; });
  return found == pairs.end() ? nullptr : &found->second;
}

// Adds `more` to `metrics`; on the same name `more` wins.
void merge(Metrics& metrics, const Metrics& more);

// The shortest text that reads back as the same double: 0.1, 3.0, 1e-05, nan, inf.
std::string number_text(double number);

std::string to_toml(const Value& value);
std::string toml_key(std::string_view name);

// Non-finite numbers come out as Python's json module writes and reads them.
std::string to_json(const Value& value);

// For a table cell: a string without quotes, and anything else as a number or JSON.
std::string to_plain_text(const Value& value);

}  // namespace hpsweep
