#include "sweep/config/formula_key.hpp"

#include <fmt/format.h>

#include "core/base/text.hpp"
#include "core/base/value.hpp"

namespace hpsweep {

std::optional<Expression> read_formula(Section& section, const std::string& key, const Space& space,
                                       std::string_view example) {
  const Value* given = section.find(key);
  const auto* table = given ? as<Value::Table>(*given) : nullptr;
  if (!table) return std::nullopt;
  const Value* text = table->size() == 1 ? find_named(*table, "expr") : nullptr;
  if (!text || !as<std::string>(*text)) {
    section.reject_value(key,
                         fmt::format(R"(a number, or a formula like {{ expr = "{}" }})", example));
  }
  try {
    Expression formula = formula_over(space, *as<std::string>(*text));
    if (formula.kind() == Expression::Kind::flag || formula.kind() == Expression::Kind::text)
      throw Expression::Mistake("gives no number; write one that does");
    section.note(key, *given);
    return formula;
  } catch (const Expression::Mistake& mistake) {
    section.reject(key,
                   fmt::format("is {}, which {}", first_line(to_toml(*text), 100), mistake.what()));
  }
}

std::optional<double> number_for(const Expression& formula, const Params& params) {
  const auto value = formula.evaluate(params);
  return value ? as_number(*value) : std::nullopt;
}

std::set<double> values_of(const Section& section, const std::string& key,
                           const Expression& formula, const Space& space,
                           const std::function<bool(double)>& is_valid, std::string_view wanted) {
  std::set<double> values;
  for (Params& params : combinations_of(space, formula.inputs())) {
    const auto value = number_for(formula, params);
    if (value && is_valid(*value)) {
      values.insert(*value);
      continue;
    }
    keep_inputs(params, formula);
    section.reject(key, fmt::format("{} at {}; make it {} in every trial",
                                    value ? "is " + number_text(*value) : "has no value",
                                    first_line(to_toml({params}), 200), wanted));
  }
  if (values.empty())
    section.reject(key, "has no value, since no configuration meets search.require; loosen that");
  return values;
}

}  // namespace hpsweep
