#include "sweep/config/expression.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/text.hpp"
#include "sweep/config/formula_text.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

using Kind = Expression::Kind;
using Unary = double (*)(double);
using Binary = double (*)(double, double);

constexpr std::size_t longest_expression = 1000;

// A part of a formula. It gives nothing if it has to calculate with a missing parameter.
struct Term {
  Kind kind = Kind::flag;
  std::function<std::optional<double>(const Params&)> evaluate;
  // A lone parameter or literal may be text or None, which can only be compared.
  std::optional<std::string> parameter;
  std::optional<Value> literal;
};

struct Function {
  std::optional<Kind> kind;  // Nothing: that of its arguments.
  Unary of_one = nullptr;
  Binary of_many = nullptr;
};

const std::map<std::string, Function> formula_functions{
    {"round", {Kind::whole, [](double x) { return std::nearbyint(x); }}},
    {"floor", {Kind::whole, [](double x) { return std::floor(x); }}},
    {"ceil", {Kind::whole, [](double x) { return std::ceil(x); }}},
    {"int", {Kind::whole, [](double x) { return std::trunc(x); }}},
    {"float", {Kind::real, [](double x) { return x; }}},
    {"sqrt", {Kind::real, [](double x) { return std::sqrt(x); }}},
    {"exp", {Kind::real, [](double x) { return std::exp(x); }}},
    {"log", {Kind::real, [](double x) { return std::log(x); }}},
    {"log2", {Kind::real, [](double x) { return std::log2(x); }}},
    {"log10", {Kind::real, [](double x) { return std::log10(x); }}},
    {"abs", {std::nullopt, [](double x) { return std::abs(x); }}},
    {"min", {std::nullopt, nullptr, [](double a, double b) { return std::min(a, b); }}},
    {"max", {std::nullopt, nullptr, [](double a, double b) { return std::max(a, b); }}}};

// As in Python, it has the divisor's sign.
double modulo(double dividend, double divisor) {
  const double rest = std::fmod(dividend, divisor);
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

double floor_divide(double dividend, double divisor) {
  return std::round((dividend - modulo(dividend, divisor)) / divisor);
}

template <class Operation>
double as_binary(double left, double right) {
  return Operation()(left, right);
}

// From the loosest to the tightest.
enum class Binding { either, both, comparison, sum, product, power };

struct Operator {
  std::string_view symbol;
  Binding binding;
  Binary apply;
};

// Each symbol comes before those that it starts with.
constexpr Operator formula_operators[] = {
    {"or", Binding::either, as_binary<std::logical_or<bool>>},
    {"||", Binding::either, as_binary<std::logical_or<bool>>},
    {"and", Binding::both, as_binary<std::logical_and<bool>>},
    {"&&", Binding::both, as_binary<std::logical_and<bool>>},
    {"==", Binding::comparison, as_binary<std::equal_to<>>},
    {"!=", Binding::comparison, as_binary<std::not_equal_to<>>},
    {"<=", Binding::comparison, as_binary<std::less_equal<>>},
    {">=", Binding::comparison, as_binary<std::greater_equal<>>},
    {"<", Binding::comparison, as_binary<std::less<>>},
    {">", Binding::comparison, as_binary<std::greater<>>},
    {"+", Binding::sum, as_binary<std::plus<>>},
    {"-", Binding::sum, as_binary<std::minus<>>},
    {"**", Binding::power, [](double a, double b) { return std::pow(a, b); }},
    {"^", Binding::power, [](double a, double b) { return std::pow(a, b); }},
    {"*", Binding::product, as_binary<std::multiplies<>>},
    {"//", Binding::product, floor_divide},
    {"/", Binding::product, as_binary<std::divides<>>},
    {"%", Binding::product, modulo}};

// A number, or 1 and 0 for true and false.
std::optional<double> as_operand(const Value& value) {
  if (const auto* flag = as<bool>(value)) return *flag;
  return as_number(value);
}

auto evaluator_of(Term term) {
  if (term.kind == Kind::text) {
    refuse_formula("calculates with {}, which is not a number; compare it with == or !=",
                   term.parameter ? *term.parameter : to_plain_text(*term.literal));
  }
  return std::move(term.evaluate);
}

Term applied(Kind kind, Unary apply, Term operand) {
  return {kind, [apply, inner = evaluator_of(std::move(operand))](const Params& params) {
            const auto x = inner(params);
            return x ? std::optional(apply(*x)) : std::nullopt;
          }};
}

// Also `and` and `or` need both sides, since a requirement does not apply without its parameters.
Term combined(Kind kind, Binary apply, Term left, Term right) {
  return {kind, [apply, first = evaluator_of(std::move(left)),
                 second = evaluator_of(std::move(right))](const Params& params) {
            const auto a = first(params), b = second(params);
            return a && b ? std::optional(apply(*a, *b)) : std::nullopt;
          }};
}

class FormulaParser {
 public:
  FormulaParser(std::string_view text, const std::vector<std::string>& names,
                const Expression::Describe& describe, std::vector<std::string>& inputs)
      : text_(text), names_(names), describe_(describe), inputs_(inputs) {}

  Term whole_formula() {
    Term term = conditional();
    if (!text_.at_end()) text_.refuse_next();
    return {term.kind, evaluator_of(std::move(term))};
  }

 private:
  Term conditional() {
    Term condition = operation(Binding::either);
    if (!text_.take("?")) return condition;
    Term yes = conditional();
    if (!text_.take(":")) refuse_formula("has half a conditional; write condition ? a : b");
    Term no = conditional();
    return {std::max(yes.kind, no.kind),
            [test = evaluator_of(std::move(condition)), then = evaluator_of(std::move(yes)),
             otherwise = evaluator_of(std::move(no))](const Params& params) {
              const auto holds = test(params);
              return holds ? (*holds != 0 ? then : otherwise)(params) : std::nullopt;
            }};
  }

  // Reads on for as long as the operators bind at least as tightly as `loosest`.
  Term operation(Binding loosest) {
    Term left = operand();
    for (bool compared = false;;) {
      const Operator* next = std::ranges::find_if(
          formula_operators, [&](const Operator& it) { return text_.starts_with(it.symbol); });
      if (next == std::end(formula_operators) || next->binding < loosest) return left;
      if (compared && next->binding == Binding::comparison)
        refuse_formula("chains comparisons; write a < b and b < c");
      compared = next->binding == Binding::comparison;
      text_.take(next->symbol);
      // Only powers group from the right.
      const Binding tighter{static_cast<int>(next->binding) + 1};
      left = joined(*next, std::move(left), operation(std::min(tighter, Binding::power)));
    }
  }

  [[nodiscard]] Term joined(const Operator& by, Term left, Term right) const {
    const Kind widest = std::max(left.kind, right.kind);
    if (widest == Kind::text && (by.symbol == "==" || by.symbol == "!=")) {
      if (!left.parameter) std::swap(left, right);
      if (left.parameter && (right.parameter || right.literal))
        return equality(*left.parameter, right, by.symbol == "==");
    }
    const Kind kind = by.binding <= Binding::comparison ? Kind::flag
                      : by.symbol == "/"                ? Kind::real
                                                        : std::max(widest, Kind::whole);
    return combined(kind, by.apply, std::move(left), std::move(right));
  }

  [[nodiscard]] Term equality(const std::string& name, const Term& other, bool wanted) const {
    const std::vector<Value> options = describe_(name).options;
    if (other.literal && !options.empty() && std::ranges::count(options, *other.literal) == 0) {
      refuse_formula("compares {0} with {1}, but {0} never has that value; use one of {2}", name,
                     to_plain_text(*other.literal), first_line(to_toml({options}), 100));
    }
    return {Kind::flag, [=](const Params& params) {
              const Value* left = find_named(params, name);
              const Value* right =
                  other.literal ? &*other.literal : find_named(params, *other.parameter);
              return left && right ? std::optional<double>((*left == *right) == wanted)
                                   : std::nullopt;
            }};
  }

  Term operand() {
    if (const bool negative = text_.take("-"); negative || text_.take("+")) {
      Term term = operation(Binding::power);
      const Kind kind = std::max(term.kind, Kind::whole);
      const Unary sign = negative ? +[](double x) { return -x; } : +[](double x) { return x; };
      return applied(kind, sign, std::move(term));
    }
    if (text_.take("(")) return closed(conditional());
    const auto function = formula_functions.find(text_.called_word());
    if (function != formula_functions.end()) return call(function->first, function->second);
    if (const auto name = text_.take_name(names_)) {
      inputs_.push_back(*name);
      const auto fetch = [name](const Params& params) {
        const Value* value = find_named(params, *name);
        return value ? as_operand(*value) : std::nullopt;
      };
      return {describe_(*name).kind, fetch, name};
    }
    if (const auto literal = text_.take_literal()) {
      return {kind_of_value(*literal), [x = as_operand(*literal)](const Params&) { return x; },
              std::nullopt, literal};
    }
    refuse_operand();
  }

  Term call(const std::string& name, const Function& function) {
    text_.take(name);
    text_.take("(");
    if (text_.take(")")) refuse_formula("gives {} no argument; give it one", name);
    Term term = conditional();
    while (text_.take(",")) {
      if (!function.of_many) refuse_formula("gives {} more than one argument; give it one", name);
      Term next = conditional();
      const Kind kind = std::max(term.kind, next.kind);
      term = combined(kind, function.of_many, std::move(term), std::move(next));
    }
    const Kind kind = function.kind.value_or(term.kind);
    return closed(function.of_one ? applied(kind, function.of_one, std::move(term)) : term);
  }

  Term closed(Term term) {
    if (text_.at_end()) refuse_formula("has a ( that is never closed; close it");
    if (!text_.take(")")) text_.refuse_next();
    return term;
  }

  [[noreturn]] void refuse_operand() const {
    const std::string word = text_.word();
    if (text_.starts_with(")")) refuse_formula("has a ) where a value is missing; complete it");
    if (word.empty() || word == "not") text_.refuse_next();
    if (text_.called_word().empty())
      refuse_formula("names {}, which is not a parameter; {}", word, suggestion(word, names_));
    std::vector<std::string> functions;
    functions.reserve(formula_functions.size());
    for (const auto& function : formula_functions) functions.push_back(function.first);
    refuse_formula("calls {}, which is not a function; {}", word,
                   suggestion(word.substr(word.rfind('.') + 1), functions));
  }

  FormulaText text_;
  const std::vector<std::string>& names_;
  const Expression::Describe& describe_;
  std::vector<std::string>& inputs_;
};

}  // namespace

Expression::Kind kind_of_value(const Value& value) {
  if (as<bool>(value)) return Kind::flag;
  if (as<std::int64_t>(value)) return Kind::whole;
  return as<double>(value) ? Kind::real : Kind::text;
}

Expression::Expression(std::string text, const std::vector<std::string>& names,
                       const Describe& describe)
    : text_(std::move(text)) {
  if (text_.size() > longest_expression)
    refuse_formula("is past the limit of 1,000 characters; split it into derived parameters");
  Term term = FormulaParser(text_, names, describe, inputs_).whole_formula();
  kind_ = term.kind;
  evaluate_ = std::move(term.evaluate);
}

std::optional<Value> Expression::evaluate(const Params& params) const {
  const auto result = evaluate_(params);
  if (!result) return std::nullopt;
  if (kind_ == Kind::flag) return Value{*result != 0};
  const auto whole = kind_ == Kind::whole ? as_integer({*result}) : std::nullopt;
  return whole ? Value{*whole} : Value{*result};
}

}  // namespace hpsweep
