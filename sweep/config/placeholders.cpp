#include "sweep/config/placeholders.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {
namespace {

constexpr std::string_view all_params = "{params}", all_args = "{args}",
                           attribute_prefix = "trial.";
constexpr std::string_view python_suffix = "!s";
constexpr std::array attribute_names{
    "id",   "seed",       "dir",        "max_epochs",       "device",    "resume_from",
    "rank", "world_size", "local_rank", "local_world_size", "num_nodes", "max_progress"};
constexpr std::string_view word_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

struct Piece {
  enum class Kind { text, value, flag, variable };
  Kind kind = Kind::text;
  std::string name, text;
};

std::vector<Piece> pieces_of(std::string_view rest) {
  std::vector<Piece> pieces;
  while (!rest.empty()) {
    const bool variable = rest.starts_with("${") && !rest.starts_with("${{");
    std::size_t used = 1;
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      pieces.push_back({.text = {rest[0]}});
      used = 2;
    } else if (variable || rest[0] == '{') {
      const std::size_t open = variable ? 2 : 1, close = rest.find('}');
      if (close == rest.npos) fail("has a {{ that is not closed; write {{{{ for a brace");
      const std::string inside(rest.substr(open, close - open));
      const std::size_t mark = inside.find('?');
      if (variable && (inside.empty() || inside.find_first_not_of(word_characters) != inside.npos))
        fail("has ${{{0}}}, which names no variable; write ${{{{{0}}}}} to pass it on", inside);
      pieces.push_back(variable              ? Piece{Piece::Kind::variable, inside}
                       : mark == inside.npos ? Piece{Piece::Kind::value, inside}
                                             : Piece{Piece::Kind::flag, inside.substr(0, mark),
                                                     inside.substr(mark + 1)});
      used = close + 1;
    } else if (rest[0] == '}') {
      fail("has a }} that closes nothing; write }}}} for a brace");
    } else {
      used = std::min(rest.size(), rest.find_first_of("${}", 1));
      pieces.push_back({.text = std::string(rest.substr(0, used))});
    }
    rest.remove_prefix(used);
  }
  return pieces;
}

std::string_view without_python_suffix(std::string_view name) {
  return name.substr(0, name.size() - (name.ends_with(python_suffix) ? python_suffix.size() : 0));
}

// As W&B passes a value, and as scripts that call literal_eval read it.
std::string python_text(const Value& value) {
  const auto* flag = as<bool>(value);
  return flag ? (*flag ? "True" : "False") : to_plain_text(value);
}

bool is_boolean(const Parameter& parameter) {
  if (const auto* formula = std::get_if<Expression>(&parameter.domain))
    return formula->kind() == Expression::Kind::flag;
  for (std::uint64_t i = 0; i < parameter.size().value_or(1); ++i) {
    if (!as<bool>(parameter.at(i))) return false;
  }
  return true;
}

void check_name(const Piece& piece, const Space& space) {
  const std::vector<Parameter> parameters = space.all();
  const auto parameter = std::ranges::find(parameters, piece.name, &Parameter::name);
  if (parameter != parameters.end()) {
    if (piece.kind == Piece::Kind::flag && !is_boolean(*parameter))
      fail(
          "uses {0} to switch a flag, but {0} is not true or false; write {{{0}}} to pass its "
          "value",
          piece.name);
    return;
  }
  if (piece.name == "params" || piece.name == "args")
    fail("has {{{}}} with other text; make it an argument of its own", piece.name);
  std::vector<std::string> names = parameter_names(parameters);
  if (piece.kind == Piece::Kind::value &&
      std::ranges::count(names, without_python_suffix(piece.name)) > 0)
    return;
  for (const char* name : attribute_names)
    names.push_back(fmt::format("{}{}", attribute_prefix, name));
  if (piece.kind == Piece::Kind::value && std::ranges::count(names, piece.name) > 0) return;
  fail("names {}, which is not a parameter; write {{{{ and }}}} for braces, or {}",
       first_line(piece.name, 60), suggestion(piece.name, names));
}

// Quoted unless Hydra would read it back as the same string.
std::string hydra_string(std::string_view text) {
  const std::string word = lower_case(text);
  std::string digits = word;
  std::erase_if(digits, [](char c) { return c == '_' || c == '+'; });
  const bool plain =
      !text.empty() && trim(text) == text && !parse_number<double>(digits) && word != "true" &&
      word != "false" && word != "null" &&
      text.find_first_not_of(std::string(word_characters) + "/:+.%*@|- ") == text.npos;
  if (plain) return std::string(text);
  std::string quoted = "'";
  std::size_t backslashes = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\'' || text.substr(i, 2) == "${") quoted.append(backslashes + 1, '\\');
    backslashes = text[i] == '\\' ? backslashes + 1 : 0;
    quoted += text[i];
  }
  return quoted.append(backslashes, '\\') + "'";
}

std::string hydra_text(const Value& value) {
  if (is_none(value)) return "null";
  std::vector<std::string> items;
  if (const auto* list = as<Value::List>(value)) {
    for (const Value& item : *list) items.push_back(hydra_text(item));
    return "[" + join(items, ",") + "]";
  }
  if (const auto* table = as<Value::Table>(value)) {
    for (const auto& [name, item] : *table) items.push_back(name + ":" + hydra_text(item));
    return "{" + join(items, ",") + "}";
  }
  const auto* text = as<std::string>(value);
  return text ? hydra_string(*text) : to_plain_text(value);
}

}  // namespace

std::optional<std::string> template_problem(std::string_view text, const Space& space) {
  try {
    if (text.find('\0') != text.npos) fail("holds a NUL; remove it");
    if (text == all_params || text == all_args) return std::nullopt;
    for (const Piece& piece : pieces_of(text)) {
      if (piece.kind == Piece::Kind::value || piece.kind == Piece::Kind::flag)
        check_name(piece, space);
    }
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

bool depends_on_trial(std::string_view text) {
  return std::ranges::any_of(pieces_of(text), [](const Piece& piece) {
    return piece.kind == Piece::Kind::value || piece.kind == Piece::Kind::flag;
  });
}

bool has_attribute(std::string_view text, std::string_view name) {
  return std::ranges::any_of(pieces_of(text), [&](const Piece& piece) {
    return piece.kind == Piece::Kind::value &&
           piece.name == fmt::format("{}{}", attribute_prefix, name);
  });
}

std::vector<std::string> variables_in(std::string_view text) {
  std::vector<std::string> names;
  for (const Piece& piece : pieces_of(text)) {
    if (piece.kind == Piece::Kind::variable) names.push_back(piece.name);
  }
  return names;
}

std::string literal_template(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '{' || c == '}' ? 2 : 1, c);
  return escaped;
}

std::optional<std::string> fill(std::string_view text, const PlaceholderValues& placeholders) {
  std::string filled;
  for (const auto& [kind, name, literal] : pieces_of(text)) {
    const Value* value = find_named(placeholders.params, name);
    if (kind == Piece::Kind::text ||
        (kind == Piece::Kind::flag && value && *value == Value{true})) {
      filled += literal;
    } else if (kind == Piece::Kind::variable) {
      filled += placeholders.variable(name);
    } else if (kind == Piece::Kind::value && value) {
      filled += to_plain_text(*value);
    } else if (const Value* named = find_named(placeholders.params, without_python_suffix(name));
               kind == Piece::Kind::value && named) {
      filled += python_text(*named);
    } else if (name.starts_with(attribute_prefix) &&
               placeholders.attributes.contains(name.substr(attribute_prefix.size()))) {
      filled += placeholders.attributes.at(name.substr(attribute_prefix.size()));
    } else {
      return std::nullopt;
    }
  }
  return filled;
}

std::vector<std::string> fill_all(const std::vector<std::string>& texts,
                                  const PlaceholderValues& placeholders) {
  std::vector<std::string> filled;
  bool after_option = false;
  for (const std::string& text : texts) {
    if (text == all_params) {
      for (const auto& [name, value] : placeholders.params)
        filled.push_back(name + "=" + hydra_text(value));
    } else if (text == all_args && !placeholders.has_args_parameter) {
      for (const auto& [name, value] : placeholders.params)
        filled.push_back(fmt::format("--{}={}", name, python_text(value)));
    } else if (auto argument = fill(text, placeholders)) {
      filled.push_back(std::move(*argument));
    } else if (const auto pieces = pieces_of(text);
               after_option && pieces.size() == 1 && pieces[0].kind == Piece::Kind::value) {
      filled.pop_back();
    }
    after_option = text.starts_with('-') && text.find_first_not_of('-') != text.npos &&
                   text.find_first_of("={") == text.npos;
  }
  return filled;
}

}  // namespace hpsweep
