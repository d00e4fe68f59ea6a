#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/base/value.hpp"

namespace hpsweep {

// A formula over parameters, such as "round(4 * width)" or "width % heads == 0". Its arithmetic is
// Python's. Any thread may evaluate it, or a copy of it.
class Expression {
 public:
  enum class Kind { flag, whole, real, text };
  // What is known of a parameter before any trial has a value for it.
  struct Operand {
    Kind kind = Kind::real;
    std::vector<Value> options;  // Of a choice.
  };
  using Describe = std::function<Operand(const std::string& name)>;

  // Its text can follow "which": "names lr2, which is not a parameter; did you mean lr?".
  struct Mistake : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  // `names` are those of all parameters. Throws Mistake.
  Expression(std::string text, const std::vector<std::string>& names, const Describe& describe);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] Kind kind() const { return kind_; }
  // The parameters that it names.
  [[nodiscard]] const std::vector<std::string>& inputs() const { return inputs_; }
  // Nothing if it has to calculate with a parameter that is inactive or None.
  [[nodiscard]] std::optional<Value> evaluate(const Params& params) const;

  bool operator==(const Expression& other) const { return text_ == other.text_; }

 private:
  std::string text_;
  std::vector<std::string> inputs_;
  Kind kind_ = Kind::real;
  std::function<std::optional<double>(const Params&)> evaluate_;
};

// Any value other than a number, true or false counts as text.
Expression::Kind kind_of_value(const Value& value);

}  // namespace hpsweep
