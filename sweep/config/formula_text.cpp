#include "sweep/config/formula_text.hpp"

#include <algorithm>
#include <cctype>

namespace hpsweep {
namespace {

bool in_word(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || c == '.' || byte >= 0x80;
}

}  // namespace

bool FormulaText::starts_with(std::string_view token) const {
  return rest_.starts_with(token) &&
         (rest_.size() == token.size() || !in_word(token.back()) || !in_word(rest_[token.size()]));
}

std::string FormulaText::word() const {
  return {rest_.begin(), std::ranges::find_if_not(rest_, in_word)};
}

std::string FormulaText::called_word() const {
  return trim(rest_.substr(word().size())).starts_with('(') ? word() : "";
}

std::string FormulaText::skip(std::size_t size) {
  std::string skipped(rest_.substr(0, size));
  rest_ = trim(rest_.substr(size));
  return skipped;
}

bool FormulaText::take(std::string_view token) {
  return starts_with(token) && !skip(token.size()).empty();
}

std::optional<std::string> FormulaText::take_name(const std::vector<std::string>& names) {
  if (word().empty() || std::isdigit(static_cast<unsigned char>(rest_.front())) != 0)
    return std::nullopt;
  std::size_t size = 0;
  for (const std::string& name : names) {
    if (starts_with(name)) size = std::max(size, name.size());
  }
  return size > 0 ? std::optional(skip(size)) : std::nullopt;
}

std::optional<Value> FormulaText::take_literal() {
  if (starts_with("\"") || starts_with("'")) {
    const auto end = rest_.find(rest_.front(), 1);
    if (end == rest_.npos) refuse_formula("has a quote that is never closed; close it");
    return Value{skip(end + 1).substr(1, end - 1)};
  }
  if (rest_.find_first_of("0123456789.") == 0) return take_number();
  const std::string lower = lower_case(word());
  const bool is_flag = lower == "true" || lower == "false";
  if (!is_flag && lower != "none" && lower != "null") return std::nullopt;
  skip(lower.size());
  return is_flag ? Value{lower == "true"} : none_value();
}

Value FormulaText::take_number() {
  std::size_t size = 0;
  const auto is_exponent_sign = [&] {
    return (rest_[size] == '-' || rest_[size] == '+') && std::tolower(rest_[size - 1]) == 'e';
  };
  while (size < rest_.size() && (in_word(rest_[size]) || is_exponent_sign())) ++size;
  const std::string text = skip(size);
  std::string digits = text;
  std::erase(digits, '_');
  if (const auto whole = parse_number<std::int64_t>(digits)) return {*whole};
  if (const auto real = parse_number<double>(digits)) return {*real};
  refuse_formula("has {}, which is not a number; write numbers like 0.5 or 1e-3, and * to multiply",
                 text);
}

void FormulaText::refuse_next() const {
  if (at_end()) refuse_formula("is unfinished; complete it");
  if (word() == "if")
    refuse_formula("uses `if`, which formulas do not have; write condition ? a : b");
  if (word() == "not")
    refuse_formula(
        "uses `not`, which formulas do not have; write the opposite comparison, or == false");
  if (word() == "in")
    refuse_formula(
        "uses `in`, which formulas do not have; compare with each value, and join the "
        "comparisons with `or`");
  const char sign = rest_.front();
  if (sign == ')') refuse_formula("has a ) with no ( before it; remove it");
  if (sign == ':' || sign == '?') refuse_formula("has half a conditional; write condition ? a : b");
  if (sign == '=' && !starts_with("==")) refuse_formula("has a single =; compare with ==");
  if (sign == ',')
    refuse_formula(
        "has a stray comma; write decimals with a point, and join conditions with `and`");
  if (in_word(sign) || rest_.find_first_of("\"'(*/%^<=>") == 0)
    refuse_formula("is not a valid formula; put one operator between every two values");
  refuse_formula("has the unknown sign {}; use + - * / // % ** == != < <= > >= and or", sign);
}

}  // namespace hpsweep
