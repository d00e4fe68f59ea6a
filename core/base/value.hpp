#pragma once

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

// TOML and the released plugins know no null, so Python's None is the table { none = true }.
Value none_value();
bool is_none(const Value& value);

// Numbers compare by value, so 1 equals 1.0; NaN equals itself.
bool operator==(const Value& left, const Value& right);
bool operator==(const Value::Entry& left, const Value::Entry& right);

// The value under `name`, or null.
const Value* find_named(const Value::Table& table, std::string_view name);
Value* find_named(Value::Table& table, std::string_view name);
const double* find_named(const Metrics& metrics, std::string_view name);

// Adds `more` to `metrics`; on the same name `more` wins.
void merge(Metrics& metrics, const Metrics& more);

// The shortest text that reads back as the same double: 0.1, 3.0, 1e-05, nan, inf.
std::string number_text(double number);

std::string to_toml(const Value& value);
std::string toml_key(std::string_view name);

// Non-finite numbers come out as Python's json module writes and reads them.
std::string to_json(const Value& value);

// For a table cell: a string without quotes, and anything else as a number, None or JSON.
std::string to_plain_text(const Value& value);

}  // namespace hpsweep
