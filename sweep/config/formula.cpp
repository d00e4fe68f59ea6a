#include "sweep/config/formula.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/base/text.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

using Kind = Expression::Kind;

constexpr std::size_t longest_expression = 1000;

// The kind of each function's result, unless it is that of its arguments.
const std::map<std::string, std::optional<Kind>> function_kinds{
    {"round", Kind::whole}, {"floor", Kind::whole}, {"ceil", Kind::whole}, {"int", Kind::whole},
    {"float", Kind::real},  {"sqrt", Kind::real},   {"exp", Kind::real},   {"log", Kind::real},
    {"log2", Kind::real},   {"log10", Kind::real},  {"abs", std::nullopt}, {"min", std::nullopt},
    {"max", std::nullopt}};

// Each symbol comes before those that it starts with.
constexpr std::string_view symbols[] = {"**", "//", "==", "!=", "<=", ">=", "&&",
                                        "||", "<",  ">",  "+",  "-",  "*",  "/",
                                        "%",  "^",  "(",  ")",  ",",  "?",  ":"};

struct Token {
  enum class Type { symbol, function, parameter, literal };
  Type type = Type::symbol;
  std::string text;
  Value value;  // Of a literal.

  [[nodiscard]] bool is(std::string_view symbol) const {
    return type == Type::symbol && text == symbol;
  }
};

template <class... Args>
[[noreturn]] void refuse_formula(fmt::format_string<Args...> format, Args&&... args) {
  throw Expression::Mistake(fmt::format(format, std::forward<Args>(args)...));
}

bool in_word(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || c == '.' || byte >= 0x80;
}

class Scanner {
 public:
  Scanner(std::string_view text, const std::vector<std::string>& names)
      : rest_(text), names_(names) {}

  std::vector<Token> tokens() {
    std::vector<Token> found;
    while (!(rest_ = trim(rest_)).empty()) found.push_back(next());
    return found;
  }

 private:
  std::string take(std::size_t size) {
    std::string taken(rest_.substr(0, size));
    rest_.remove_prefix(size);
    return taken;
  }

  Token next() {
    const char first = rest_.front();
    if (first == '"' || first == '\'') return quoted();
    if (std::isdigit(static_cast<unsigned char>(first)) != 0 || first == '.') return number();
    if (in_word(first)) return word();
    for (const std::string_view symbol : symbols) {
      if (rest_.starts_with(symbol)) return {.text = take(symbol.size())};
    }
    if (first == '=') refuse_formula("has a single =; compare with ==");
    refuse_formula("has the unknown sign {}; use + - * / // % ** == != < <= > >= and or", first);
  }

  Token quoted() {
    const auto end = rest_.find(rest_.front(), 1);
    if (end == rest_.npos) refuse_formula("has a quote that is never closed; close it");
    const std::string text = take(end + 1);
    return {Token::Type::literal, text, {text.substr(1, end - 1)}};
  }

  Token number() {
    std::size_t size = 0;
    const auto is_exponent_sign = [&] {
      return (rest_[size] == '-' || rest_[size] == '+') && std::tolower(rest_[size - 1]) == 'e';
    };
    while (size < rest_.size() && (in_word(rest_[size]) || is_exponent_sign())) ++size;
    const std::string text = take(size);
    std::string digits = text;
    std::erase(digits, '_');
    if (const auto whole = parse_number<std::int64_t>(digits))
      return {Token::Type::literal, text, {*whole}};
    if (const auto real = parse_number<double>(digits))
      return {Token::Type::literal, text, {*real}};
    refuse_formula(
        "has {}, which is not a number; write numbers like 0.5 or 1e-3, and * to multiply", text);
  }

  // A parameter's name may hold a dash, as batch-size does, so the longest one that fits is taken.
  [[nodiscard]] std::size_t longest_name() const {
    std::size_t size = 0;
    for (const std::string& name : names_) {
      if (rest_.starts_with(name) && (rest_.size() == name.size() || !in_word(rest_[name.size()])))
        size = std::max(size, name.size());
    }
    return size;
  }

  Token word() {
    const std::size_t size = std::ranges::find_if_not(rest_, in_word) - rest_.begin();
    const std::string text(rest_.substr(0, size));
    if (text == "and" || text == "or") return {.text = take(size) == "and" ? "&&" : "||"};
    if (text == "if")
      refuse_formula("uses `if`, which formulas do not have; write condition ? a : b");
    if (text == "not")
      refuse_formula(
          "uses `not`, which formulas do not have; write the opposite comparison, or == false");
    if (text == "in")
      refuse_formula(
          "uses `in`, which formulas do not have; compare with each value, and join the "
          "comparisons with `or`");
    if (trim(rest_.substr(size)).starts_with('(') && function_kinds.contains(text))
      return {Token::Type::function, take(size)};
    if (const std::size_t name = longest_name()) return {Token::Type::parameter, take(name)};

    const std::string lower = lower_case(take(size));
    if (lower == "true" || lower == "false") return {Token::Type::literal, text, {lower == "true"}};
    if (lower == "none" || lower == "null") return {Token::Type::literal, text, none_value()};
    if (!trim(rest_).starts_with('(')) {
      refuse_formula("names {}, which is not a parameter; {}", text, suggestion(text, names_));
    }
    std::vector<std::string> functions;
    functions.reserve(function_kinds.size());
    for (const auto& function : function_kinds) functions.push_back(function.first);
    refuse_formula("calls {}, which is not a function; {}", text,
                   suggestion(text.substr(text.rfind('.') + 1), functions));
  }

  std::string_view rest_;
  const std::vector<std::string>& names_;
};

class Translator {
 public:
  Translator(std::vector<Token> tokens, const Expression::Describe& describe)
      : tokens_(std::move(tokens)), describe_(describe) {}

  Formula translate() {
    for (std::size_t at = 0; at < tokens_.size(); ++at) {
      if (compares_text(at)) {
        write_text_comparison(at);
        at += 2;
      } else if (tokens_[at].type == Token::Type::symbol) {
        write_symbol(at);
      } else if (tokens_[at].type == Token::Type::function) {
        formula_.text += " " + tokens_[at].text;
      } else {
        write_operand(tokens_[at]);
      }
    }
    if (groups_.size() > 1) refuse_formula("has a ( that is never closed; close it");
    formula_.kind = groups_.back().kind();
    return std::move(formula_);
  }

 private:
  // What stands between two parentheses. Its parts are divided by a comma or a colon.
  struct Group {
    std::string function;
    Kind earlier_parts = Kind::flag, part = Kind::flag;
    bool compares = false;  // Since the last `and` or `or`.
    bool is_condition = false;

    void widen(Kind kind) { part = std::max(part, kind); }
    [[nodiscard]] Kind kind() const {
      return std::max(earlier_parts, is_condition ? Kind::flag : part);
    }
    void start_part(Kind so_far) { *this = {function, so_far}; }
  };

  [[nodiscard]] Kind kind_of(const Token& token) const {
    if (token.type == Token::Type::parameter) return describe_(token.text).kind;
    return kind_of_value(token.value);
  }

  [[nodiscard]] bool compares_text(std::size_t at) const {
    if (at + 2 >= tokens_.size() || !(tokens_[at + 1].is("==") || tokens_[at + 1].is("!=")))
      return false;
    const Token &left = tokens_[at], &right = tokens_[at + 2];
    return std::min(left.type, right.type) == Token::Type::parameter &&
           std::max(kind_of(left), kind_of(right)) == Kind::text;
  }

  void write_input(FormulaInput input) {
    formula_.text += fmt::format(" input({})", formula_.inputs.size());
    formula_.inputs.push_back(std::move(input));
  }

  void write_text_comparison(std::size_t at) {
    const bool name_first = tokens_[at].type == Token::Type::parameter;
    const std::string& name = tokens_[name_first ? at : at + 2].text;
    const Token& other = tokens_[name_first ? at + 2 : at];
    if (other.type == Token::Type::parameter) {
      write_input({.name = name, .equals_parameter = other.text});
    } else {
      const std::vector<Value> options = describe_(name).options;
      if (!options.empty() && std::ranges::count(options, other.value) == 0) {
        refuse_formula("compares {0} with {1}, but {0} never has that value; use one of {2}", name,
                       other.text, first_line(to_toml({options}), 100));
      }
      write_input({.name = name, .equals_value = other.value});
    }
    write_symbol(at + 1);
    formula_.text += " 1";
  }

  void write_operand(const Token& token) {
    const Kind kind = kind_of(token);
    if (kind == Kind::text) {
      refuse_formula("calculates with {}, which is not a number; compare it with == or !=",
                     token.text);
    }
    groups_.back().widen(kind);
    if (token.type == Token::Type::parameter) return write_input({token.text});
    formula_.text += " " + number_text(*as_operand(token.value));
  }

  void write_symbol(std::size_t at) {
    const std::string& symbol = tokens_[at].text;
    Group& group = groups_.back();
    if (symbol == "(") {
      const bool call = at > 0 && tokens_[at - 1].type == Token::Type::function;
      groups_.push_back({call ? tokens_[at - 1].text : ""});
      formula_.text += '(';  // muparser allows no space after a function's name.
      return;
    }
    if (symbol == ")") {
      close_group();
    } else if (symbol == "?") {
      group.start_part(group.earlier_parts);
    } else if (symbol == "," || symbol == ":") {
      if (symbol == "," && group.function.empty())
        refuse_formula(
            "has a stray comma; write decimals with a point, and join conditions with `and`");
      group.start_part(group.kind());
    } else if (symbol == "&&" || symbol == "||") {
      group.compares = false;
      group.is_condition = true;
    } else if (symbol.find_first_of("<=>") != symbol.npos) {
      // muparser would compare the first comparison's 0 or 1 with the third operand.
      if (group.compares) refuse_formula("chains comparisons; write a < b and b < c");
      group.compares = group.is_condition = true;
    } else {
      group.widen(symbol == "/" ? Kind::real : Kind::whole);
    }
    formula_.text += " " + (symbol == "**" ? "^" : symbol);
  }

  void close_group() {
    if (groups_.size() == 1) refuse_formula("has a ) with no ( before it; remove it");
    const Group closed = groups_.back();
    groups_.pop_back();
    const auto fixed = closed.function.empty() ? std::nullopt : function_kinds.at(closed.function);
    groups_.back().widen(fixed.value_or(closed.kind()));
  }

  std::vector<Token> tokens_;
  const Expression::Describe& describe_;
  std::vector<Group> groups_{1};
  Formula formula_;
};

}  // namespace

Formula translate_expression(std::string_view text, const std::vector<std::string>& names,
                             const Expression::Describe& describe) {
  if (text.size() > longest_expression) {
    refuse_formula("is past the limit of 1,000 characters; split it into derived parameters");
  }
  return Translator(Scanner(text, names).tokens(), describe).translate();
}

}  // namespace hpsweep
