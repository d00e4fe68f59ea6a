#include "sweep/config/expression.hpp"

#include <fmt/format.h>
#include <muParser.h>

#include <cmath>
#include <mutex>

#include "sweep/config/formula.hpp"

namespace hpsweep {
namespace {

// The formula fetches each input by a call, so that one in a branch that is not taken is never
// missed. muparser 2.3.3 passes no context to a function.
struct Evaluation {
  const std::vector<FormulaInput>* inputs = nullptr;
  const Params* params = nullptr;
  bool missed_input = false;
};
thread_local Evaluation evaluation;

std::optional<double> value_of(const FormulaInput& input, const Params& params) {
  const Value* value = find_named(params, input.name);
  if (!value) return std::nullopt;
  if (input.equals_value) return *value == *input.equals_value;
  if (!input.equals_parameter) return as_operand(*value);
  const Value* other = find_named(params, *input.equals_parameter);
  return other ? std::optional<double>(*value == *other) : std::nullopt;
}

double fetch_input(double index) {
  const auto value =
      value_of((*evaluation.inputs)[static_cast<std::size_t>(index)], *evaluation.params);
  evaluation.missed_input = evaluation.missed_input || !value;
  return value.value_or(NAN);
}

// As in Python, it has the divisor's sign.
double modulo(double dividend, double divisor) {
  const double rest = std::fmod(dividend, divisor);
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

double floor_divide(double dividend, double divisor) {
  return std::round((dividend - modulo(dividend, divisor)) / divisor);
}

void define_functions(mu::Parser& parser) {
  parser.DefineOprtChars("%/");
  parser.DefineOprt("%", modulo, mu::prMUL_DIV);
  parser.DefineOprt("//", floor_divide, mu::prMUL_DIV);
  parser.DefineFun("input", fetch_input, false);
  parser.DefineFun("round", +[](double x) { return std::nearbyint(x); });
  parser.DefineFun("floor", +[](double x) { return std::floor(x); });
  parser.DefineFun("ceil", +[](double x) { return std::ceil(x); });
  parser.DefineFun("int", +[](double x) { return std::trunc(x); });
  parser.DefineFun("float", +[](double x) { return x; });
  // muparser's own divides two logarithms, which makes floor(log2(x)) wrong for some powers of 2.
  parser.DefineFun("log2", +[](double x) { return std::log2(x); });
}

std::string syntax_problem(const mu::ParserError& error) {
  switch (error.GetCode()) {
    case mu::ecEMPTY_EXPRESSION:
    case mu::ecUNEXPECTED_EOF: return "is unfinished; complete it";
    case mu::ecTOO_MANY_PARAMS:
      return fmt::format("gives {} more than one argument; give it one", error.GetToken());
    case mu::ecTOO_FEW_PARAMS:
      return fmt::format("gives {} no argument; give it one", error.GetToken());
    case mu::ecUNEXPECTED_CONDITIONAL:
    case mu::ecMISSING_ELSE_CLAUSE:
    case mu::ecMISPLACED_COLON: return "has half a conditional; write condition ? a : b";
    default: return "is not a valid formula; put one operator between every two values";
  }
}

}  // namespace

Expression::Kind kind_of_value(const Value& value) {
  if (as<bool>(value)) return Expression::Kind::flag;
  if (as<std::int64_t>(value)) return Expression::Kind::whole;
  return as<double>(value) ? Expression::Kind::real : Expression::Kind::text;
}

std::optional<double> as_operand(const Value& value) {
  if (const auto* flag = as<bool>(value)) return *flag;
  return as_number(value);
}

struct Expression::Compiled {
  Formula formula;
  mu::Parser parser;
  std::mutex mutex;  // The parser evaluates on a stack of its own.
};

Expression::Expression(std::string text, const std::vector<std::string>& names,
                       const Describe& describe)
    : text_(std::move(text)), compiled_(std::make_shared<Compiled>()) {
  compiled_->formula = translate_expression(text_, names, describe);
  try {
    define_functions(compiled_->parser);
    compiled_->parser.EnableOptimizer(false);  // It would reorder the roundings.
    compiled_->parser.SetExpr(compiled_->formula.text);
    static_cast<void>(evaluate({}));  // The first evaluation parses.
  } catch (const mu::ParserError& error) {
    throw Mistake(syntax_problem(error));
  }
}

Expression::Kind Expression::kind() const { return compiled_->formula.kind; }

std::vector<std::string> Expression::inputs() const {
  std::vector<std::string> names;
  for (const FormulaInput& input : compiled_->formula.inputs) {
    names.push_back(input.name);
    if (input.equals_parameter) names.push_back(*input.equals_parameter);
  }
  return names;
}

std::optional<Value> Expression::evaluate(const Params& params) const {
  const std::scoped_lock lock(compiled_->mutex);
  evaluation = {&compiled_->formula.inputs, &params};
  const double result = compiled_->parser.Eval();
  if (evaluation.missed_input) return std::nullopt;
  if (kind() == Kind::flag) return Value{result != 0};
  const auto whole = kind() == Kind::whole ? as_integer({result}) : std::nullopt;
  return whole ? Value{*whole} : Value{result};
}

}  // namespace hpsweep
