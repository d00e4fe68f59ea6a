#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/random.hpp"
#include "core/base/value.hpp"

namespace hpsweep {

// Both ends are included. A step of 0 makes it continuous.
struct Range {
  double low = 0, high = 0, step = 0;
  bool integer = false, log = false;

  bool operator==(const Range&) const = default;
};

struct Choice {
  std::vector<Value> options;

  bool operator==(const Choice&) const = default;
};

// Holds if the named parameter is active and has one of the values.
struct Condition {
  std::string parent;
  std::vector<Value> values;

  bool operator==(const Condition&) const = default;
};

struct Parameter {
  std::string name;
  std::variant<Value, Choice, Range> domain;  // A Value is a constant.
  std::vector<Condition> when;                // All must hold.

  [[nodiscard]] bool searched() const { return !std::holds_alternative<Value>(domain); }
  // How many values it can take; nothing for a continuous range.
  [[nodiscard]] std::optional<std::uint64_t> size() const;
  [[nodiscard]] Value at(std::uint64_t index) const;
  // Maps [0, 1) onto the values, so that a uniform input gives the declared distribution.
  [[nodiscard]] Value from_unit(double unit) const;
  [[nodiscard]] bool can_take(const Value& value) const;
  // `earlier` has the values of the parameters before this one in the space.
  [[nodiscard]] bool active(const Params& earlier) const;

  bool operator==(const Parameter&) const = default;
};

// In the order written, except that a parameter comes after those that its `when` names.
using Space = std::vector<Parameter>;

std::vector<std::string> searched_names(const Space& space);

// Each parameter draws from a stream of its own, so their order does not matter.
Params sample(const Space& space, const Random& random);

}  // namespace hpsweep
