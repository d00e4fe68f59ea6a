#include "launcher/worker/children/printed_number.hpp"

#include <re2/re2.h>

#include "core/base/text.hpp"

namespace hpsweep {
namespace {

re2::StringPiece piece_of(std::string_view text) { return {text.data(), text.size()}; }

bool matches_part(std::string_view text, const RE2& pattern) {
  return RE2::PartialMatch(piece_of(text), pattern);
}

// The length of the pattern's first group in the text, or 0.
std::size_t group_length(std::string_view text, const RE2& pattern) {
  re2::StringPiece found;
  return RE2::PartialMatch(piece_of(text), pattern, &found) ? found.size() : 0;
}

std::optional<double> bare_number(std::string_view text) {
  // 1,234 is not among these, since half the world writes 1.234 that way.
  static const RE2 grouped(R"(^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+|,\d{3})$)", RE2::Latin1);
  std::string digits(text.substr(text.starts_with('+') ? 1 : 0));
  if (matches_part(text, grouped)) std::erase(digits, ',');
  return parse_number<double>(digits);
}

}  // namespace

std::optional<double> leading_number(std::string_view text) {
  // As PyTorch, NumPy, JAX and TensorFlow print one element. A second element does not match.
  static const RE2 wrapped(
      R"(^[\s"']*(?:[\w.]*(?i:tensor|array|float|double|int|decimal)\w*)?[(\[][(\[\s"']*)"
      R"(([\w.+-]+)["'\s]*(?:,?\s*[)\]][)\]]*(?:$|[^\w.]|\.$)|,\s*[a-z_]+=|$))",
      RE2::Latin1);
  static const RE2 word(R"(^[\s"']*([^\s"']+)(.*))", RE2::Latin1);
  static const RE2 goes_on(
      R"(^\s*[+-]?\d{1,3} \d{3}\b|^\S+,\s+[+-]?\.?\d|^\S+ ([kKMGB]|[eE][+-]\d+)($|[\s,;]))",
      RE2::Latin1);
  std::string number;
  if (RE2::PartialMatch(piece_of(text), wrapped, &number)) return bare_number(number);
  if (!RE2::PartialMatch(piece_of(text), word, &number) || matches_part(trim(text), goes_on))
    return std::nullopt;
  number.erase(number.find_last_not_of(",;:.%)]}|") + 1);
  return bare_number(number);
}

MatchedNumber matched_number(std::string_view pattern, std::string_view line,
                             std::string_view group) {
  static const RE2 digits_before(
      R"((?:^|[^\w.])([+-]?(?:\d{1,3}(?:,\d{3})*,\d{0,2}|\d*\.?\d*(?:[eE][+-]?)?))$)", RE2::Latin1);
  static const RE2 digits_after(R"(^(\d*(?:\.\d+)?(?:[eE][+-]?\d+)?))", RE2::Latin1);
  static const RE2 comma_after(R"(^((?:,\d+)+(?:\.\d+)?))", RE2::Latin1);
  static const RE2 exponent_after(R"(^([+-]\d+))", RE2::Latin1);
  static const RE2 is_bare(R"(^[+-]?[\d.,]*\d\.?[eE]?$)", RE2::Latin1);
  static const RE2 is_whole(R"(^[+-]?\d{1,3}$)", RE2::Latin1);
  static const RE2 is_unclosed(R"([(\[][^)\]]*$)", RE2::Latin1);
  static const RE2 next_column(R"(,([(\[]|\\[dSw]))", RE2::Latin1);
  static const RE2 sign_before(R"((^|[\s=:(\[])-$)", RE2::Latin1);
  group = trim(group);
  if (group.empty()) return {};
  std::size_t begin = group.data() - line.data(), end = begin + group.size();
  // \S+ takes "tensor(0.31," alone, and only the rest says whether that is the one element.
  if (matches_part(group, is_unclosed)) return {leading_number(line.substr(begin)), group};
  if (!matches_part(group, is_bare)) return {leading_number(group), group};

  constexpr std::size_t longest_number = 40;
  const std::string_view before = line.substr(0, begin), after = line.substr(end);
  // A comma separates columns if the pattern says that a value follows it at once.
  const bool may_group_left = pattern.find(",(") == pattern.npos,
             may_group_right = !matches_part(pattern, next_column);
  if (group[0] != '-' && group[0] != '+') {
    const std::string_view near = before.substr(begin - std::min(begin, longest_number));
    const std::string_view lost = near.substr(near.size() - group_length(near, digits_before));
    const bool is_part =
        matches_part(near, sign_before) || lost.find_first_of("0123456789") != lost.npos;
    if (is_part && (may_group_left || !lost.ends_with(','))) begin -= lost.size();
  }
  end += group_length(after,
                      group.ends_with('e') || group.ends_with('E') ? exponent_after : digits_after);
  const bool lost_comma =
      may_group_right && matches_part(group, is_whole) && group_length(after, comma_after) > 0;
  if (lost_comma) end += group_length(after, comma_after);
  const std::string_view whole = line.substr(begin, end - begin);
  // Digits beyond a comma may be the next column as well as this number, so neither is guessed.
  const bool is_unsure = whole != group && whole.find(',') != whole.npos;
  return {is_unsure ? std::nullopt : leading_number(whole), whole};
}

}  // namespace hpsweep
