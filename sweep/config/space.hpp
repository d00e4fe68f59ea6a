#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/random.hpp"
#include "core/base/value.hpp"
#include "sweep/config/expression.hpp"

namespace hpsweep {

struct Normal {
  double mean = 0, deviation = 1;

  bool operator==(const Normal&) const = default;
};

// Both ends are included. A step of 0 makes it continuous.
struct Range {
  double low = 0, high = 0, step = 0;
  bool integer = false, log = false;
  std::optional<Normal> normal;  // Of the value or of its logarithm. Nothing: uniform.

  // A searcher needs ends, so the distribution is cut off four deviations from its mean.
  static Range around(Normal normal, bool log);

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
  std::variant<Value, Choice, Range, Expression> domain;  // A Value is a constant.
  std::vector<Condition> when;                            // All must hold.
  std::optional<Value> guess;

  [[nodiscard]] bool searched() const {
    return std::holds_alternative<Choice>(domain) || std::holds_alternative<Range>(domain);
  }
  // How many values it can take; nothing for a continuous range.
  [[nodiscard]] std::optional<std::uint64_t> size() const;
  [[nodiscard]] Value at(std::uint64_t index) const;
  // Maps [0, 1) onto the values, so that a uniform input gives the declared distribution.
  [[nodiscard]] Value from_unit(double unit) const;
  // The inverse, for a searched parameter. A discrete value is the middle of its cell, a number
  // beyond its range lands on the nearer end, and any other foreign value gives NaN.
  [[nodiscard]] double to_unit(const Value& value) const;
  [[nodiscard]] bool can_take(const Value& value) const;
  // The parameter's own value that equals `value` but for type or rounding, such as 64 for 64.0.
  [[nodiscard]] std::optional<Value> own_form(const Value& value) const;
  // `earlier` has the values of the parameters before this one in the space.
  [[nodiscard]] bool active(const Params& earlier) const;

  bool operator==(const Parameter&) const = default;
};

// It iterates over the constants and the searched parameters, which are all that a searcher knows.
struct Space {
  // In the order written, except that a parameter comes after those that it depends on.
  std::vector<Parameter> parameters, derived;
  std::vector<Expression> requirements;

  [[nodiscard]] auto begin() const { return parameters.begin(); }
  [[nodiscard]] auto end() const { return parameters.end(); }
  [[nodiscard]] std::size_t size() const { return parameters.size(); }
  [[nodiscard]] const Parameter& operator[](std::size_t index) const { return parameters[index]; }
  // With the derived ones last.
  [[nodiscard]] std::vector<Parameter> all() const;

  // Works the derived parameters out, in place of any values that they have.
  [[nodiscard]] Params with_derived(Params params) const;
  // Whether a point may be tried: it meets every requirement, and all that is derived is finite.
  [[nodiscard]] bool allows(const Params& params) const;
  // These two take what with_derived() gives, and return null if nothing is wrong.
  [[nodiscard]] const Expression* unmet_requirement(const Params& params) const;
  [[nodiscard]] const Parameter* undefined_in(const Params& params) const;

  bool operator==(const Space&) const = default;
};

// What a formula can know of the parameter in advance.
Expression::Operand operand_of(const Parameter& parameter);

// A formula over all the space's parameters. Throws Expression::Mistake.
Expression formula_over(const Space& space, const std::string& text);
// Leaves only the parameters that the formula names.
void keep_inputs(Params& params, const Expression& formula);
// The combinations that the space allows of the named parameters, with those that they depend on
// and all that is derived. Past about 10,000 it takes evenly spaced values of each, with both ends.
std::vector<Params> combinations_of(const Space& space, std::vector<std::string> names);
// The space in which those parameters are constants.
Space pinned(Space space, const Params& values);
// Points at which to try a formula: both ends of every range, and random points between them. They
// have their derived parameters, and may break a requirement.
std::vector<Params> probes_of(const Space& space);

std::vector<std::string> parameter_names(const std::vector<Parameter>& parameters);
std::vector<std::string> searched_names(const Space& space);

// Each parameter draws from a stream of its own, so their order does not matter. It draws again
// until the space allows the point, but gives up after 10,000 draws. It adds no derived parameters.
Params sample(const Space& space, const Random& random);

}  // namespace hpsweep
