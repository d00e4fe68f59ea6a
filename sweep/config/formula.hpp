#pragma once

#include "sweep/config/expression.hpp"

// Turns an expression as a Python programmer writes it into one for muparser, which knows only
// doubles. On the way it works out the kind of the result, and refuses what muparser would misread.
namespace hpsweep {

// A number that the formula takes from a trial: the value of a parameter, or whether that equals
// a value or another parameter.
struct FormulaInput {
  std::string name;
  std::optional<Value> equals_value;
  std::optional<std::string> equals_parameter;
};

struct Formula {
  std::string text;  // In which input(i) stands for inputs[i].
  std::vector<FormulaInput> inputs;
  Expression::Kind kind = Expression::Kind::whole;
};

// Throws Expression::Mistake.
Formula translate_expression(std::string_view text, const std::vector<std::string>& names,
                             const Expression::Describe& describe);

}  // namespace hpsweep
