#include "sweep/config/document.hpp"

#include <algorithm>
#include <functional>
#include <sstream>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/config/encoding.hpp"
#include "sweep/config/toml.hpp"

namespace hpsweep {
namespace {

constexpr std::size_t deepest_key = 32;

[[noreturn]] void reject_depth(const std::string& place) {
  reject("{}: tables nest more than {} deep; flatten them", place, deepest_key);
}

struct Converter {
  std::function<std::string(const toml::source_region&)> place;
  std::map<KeyPath, Document::Origin>& origins;
  KeyPath path;
  bool from_file = false;

  Value table(const toml::table& source) {
    if (path.size() > deepest_key) reject_depth(place(source.source()));
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, node] : source) entries.emplace_back(&key, &node);
    std::ranges::sort(entries, std::less<>(),
                      [](auto entry) { return entry.first->source().begin; });
    Value::Table result;
    for (const auto& [key, node] : entries) {
      path.emplace_back(key->str());
      Document::Origin& origin = origins[path];
      origin.place = place(key->source());
      origin.is_inline = node->is_table() && node->as_table()->is_inline();
      const toml::source_position begin = key->source().begin;
      origin.from_file = from_file;
      if (from_file) origin.position = std::uint64_t{begin.line} << 32 | begin.column;
      result.push_back({path.back(), value(*node)});
      path.pop_back();
    }
    return {std::move(result)};
  }

  Value value(const toml::node& node) {
    if (const auto* nested = node.as_table()) return table(*nested);
    if (const auto* flag = node.as_boolean()) return {flag->get()};
    if (const auto* integer = node.as_integer()) return {integer->get()};
    if (const auto* number = node.as_floating_point()) return {number->get()};
    if (const auto* text = node.as_string()) {
      return {path.front() == "params" ? text->get() : unescape_bytes(text->get())};
    }
    if (const auto* array = node.as_array()) {
      Value::List list;
      for (const toml::node& item : *array) {
        list.push_back(value(item));
        // A list of formulas may take many lines, and a mistake in one is refused with its own.
        const auto* text = as<std::string>(list.back());
        if (text && path == KeyPath{"search", "require"})
          origins[{"search", "require", *text}].place = place(item.source());
      }
      return {std::move(list)};
    }
    // TOML takes an unquoted 12:00:00 or 2026-01-31 for a time or date. Here it is text.
    std::ostringstream text;
    if (node.is_date()) text << node.as_date()->get();
    if (node.is_time()) text << node.as_time()->get();
    if (node.is_date_time()) text << node.as_date_time()->get();
    return {text.str()};
  }
};

std::string syntax_remedy(std::string_view line, std::string_view problem) {
  const auto has = [&](std::string_view part) { return line.find(part) != line.npos; };
  if (has("“") || has("”") || has("‘") || has("’")) return "retype the curly quotes as plain ones";
  if (line.starts_with("```")) return "remove this line, which is Markdown's code fence";
  if (has("\xc2\xa0")) return "retype the line's spaces, as one is a no-break space";
  if (has("−") || has("–")) return "retype the dash as a plain minus sign";
  if (problem.find("redefine") != problem.npos) return "keep only one of the two";
  if (has("(") && (has("tune.") || has("suggest_") || has("hp.") || has("interval(") ||
                   has("choice(") || has("range(")))
    return "write a range as { loguniform = [1e-4, 0.1] } or { choice = [32, 64] }";
  if (has("True") || has("False")) return "write true and false in lower case";
  return "write key = value, with text in double quotes and numbers like 0.5 or 1e-3";
}

// toml++ recurses once for each part of a dotted key, with no limit, so one can exhaust the stack.
bool has_endless_key(std::string_view line) {
  constexpr int most_parts = 1000;
  int parts = 1;
  char quote = 0;
  for (std::size_t at = 0; at < line.size() && parts <= most_parts; ++at) {
    const char c = line[at];
    if (quote != 0) {
      if (c == '\\' && quote == '"') ++at;
      if (c == quote) quote = 0;
      continue;
    }
    if (c == '#') break;
    if (c == '"' || c == '\'') quote = c;
    if (c == '=' || c == ',') parts = 1;
    if (c == '.') ++parts;
  }
  return parts > most_parts;
}

// The length of the string or comment that starts the text, or 0.
std::size_t string_or_comment_size(std::string_view text) {
  if (text.front() == '#') return std::min(text.find('\n'), text.size());
  if (text.front() != '"' && text.front() != '\'') return 0;
  const std::string quotes(text.starts_with(std::string(3, text.front())) ? 3 : 1, text.front());
  std::size_t at = quotes.size();
  while (at < text.size() && !text.substr(at).starts_with(quotes))
    at += text[at] == '\\' && text.front() == '"' ? 2 : 1;
  return std::min(text.find_first_not_of(text.front(), at), text.size());
}

// TOML has no null, so a bare None or null is spelt out for its parser.
std::string with_none_as_toml(std::string_view text) {
  std::string result;
  bool value_may_start = false;
  while (!text.empty()) {
    if (value_may_start && (text.starts_with("None") || text.starts_with("null"))) {
      const auto next = text.find_first_not_of(" \t\r", 4);
      if (next == text.npos || std::string_view(",]}#\n").find(text[next]) != text.npos) {
        result += to_toml(none_value());
        text.remove_prefix(4);
        value_may_start = false;
        continue;
      }
    }
    const char first = text.front();
    if (first != '#' && std::isspace(static_cast<unsigned char>(first)) == 0)
      value_may_start = first == '=' || first == '[' || first == ',';
    const std::size_t size = std::max<std::size_t>(string_or_comment_size(text), 1);
    result += text.substr(0, size);
    text.remove_prefix(size);
  }
  return result;
}

std::optional<toml::table> try_parse(const std::string& text) {
  if (std::ranges::any_of(split(text, '\n'), has_endless_key)) return std::nullopt;
  try {
    return toml::parse(text);
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

std::optional<KeyPath> parse_key(std::string_view key) {
  const auto parsed = try_parse(fmt::format("{} = 0", key));
  if (!parsed || parsed->size() != 1) return std::nullopt;
  KeyPath path;
  for (const toml::table* table = &*parsed; table && !table->empty();) {
    const auto entry = table->cbegin();
    path.emplace_back(entry->first.str());
    table = entry->second.as_table();
  }
  return path;
}

}  // namespace

std::string key_text(const KeyPath& path) {
  std::vector<std::string> parts;
  std::ranges::transform(path, std::back_inserter(parts), toml_key);
  return join(parts, ".");
}

Document::Document(std::string_view bytes, std::string file_name, const Reader& reader)
    : file_name_(std::move(file_name)), reader_(&reader) {
  const auto place_of = [&](const toml::source_region& region) {
    return fmt::format("{}:{}", file_name_, region.begin.line);
  };
  if (bytes.size() > most_bytes) {
    reject("{} is past the limit of 4 MiB for a config; move long lists into files", file_name_);
  }
  const std::string text = plain_text(bytes, file_name_ + ":");
  const auto lines = split(text, '\n');
  if (const auto deep = std::ranges::find_if(lines, has_endless_key); deep != lines.end()) {
    reject_depth(fmt::format("{}:{}", file_name_, deep - lines.begin() + 1));
  }
  try {
    Value root =
        Converter{place_of, origins_, {}, true}.table(toml::parse(with_none_as_toml(text)));
    root_ = std::get<Value::Table>(std::move(root.data));
  } catch (const toml::parse_error& error) {
    const auto line =
        lines[std::clamp<std::size_t>(error.source().begin.line, 1, lines.size()) - 1];
    reject("{}: this is not TOML ({}); {}\n    {}", place_of(error.source()),
           first_line(error.description(), 200), syntax_remedy(line, error.description()),
           first_line(line, 100));
  }
}

void Document::override_with(const std::string& assignment) {
  const std::string source = "--set " + first_line(assignment, 80);
  const auto equals = assignment.find('=');
  auto path = parse_key(assignment.substr(0, equals));
  if (equals == assignment.npos || !path || path->size() > deepest_key) {
    reject("{}: write it as KEY=VALUE, for example --set sweep.trials=200", source);
  }
  // The file may have the parameter under its whole name, as in "model.depth" = 3.
  const KeyPath quoted{"params", join({path->begin() + 1, path->end()}, ".")};
  if (path->front() == "params" && path->size() > 1 && find(quoted)) path = quoted;
  const std::string text(trim(std::string_view(assignment).substr(equals + 1)));
  if (path->front() == "params" && valid_utf8(text) != text) {
    reject("{}: a parameter's value must be UTF-8; retype it in a UTF-8 terminal", source);
  }
  // A "#" would cut a bare word such as 1#a short, as the start of a comment.
  const bool opens = text.find_first_of("[{\"'") == 0;
  // A bare word is text. None is not, if the parameter that it replaces can be None.
  const bool takes_none =
      opens || (find(*path) && to_toml(*find(*path)).find(to_toml(none_value())) != text.npos);
  const std::string line = "value = " + escape_bytes(text);
  const auto parsed = try_parse(takes_none ? with_none_as_toml(line) : line);
  const bool is_toml = parsed && parsed->size() == 1 && (opens || text.find('#') == text.npos);
  if (!is_toml && opens) {
    reject(
        "{}: the value is not TOML; put the whole argument in single quotes, as in "
        "--set 'params.optimizer={{choice=[\"adam\",\"sgd\"]}}'",
        source);
  }
  // Hydra sweeps over such a list, and here it would be one constant text.
  if (!is_toml && path->front() == "params" && text.find(',') != text.npos &&
      text.find_first_not_of("0123456789.,e-+ ") == text.npos) {
    reject(R"({0}: to search these values, write --set '{1}={{choice=[{2}]}}'. )"
           R"(If you mean this text, write --set '{1}="{2}"')",
           source, key_text(*path), text);
  }
  for (KeyPath above = *path; !above.empty(); above.pop_back()) origins_.insert({above, {source}});
  origins_[*path] = {source, text.starts_with('{'), position(*path)};
  Converter converter{[&](const auto&) { return std::string(source); }, origins_, *path};
  put(*path, is_toml ? converter.value(*parsed->get("value")) : Value{text});
}

void Document::put(const KeyPath& path, Value value) {
  Value::Table* table = &root_;
  for (const std::string& key : path) {
    Value* slot = find_named(*table, key);
    if (!slot) slot = &table->emplace_back(Value::Entry{key, {Value::Table{}}}).value;
    if (&key == &path.back()) {
      *slot = std::move(value);
      return;
    }
    table = std::get_if<Value::Table>(&slot->data);
    if (!table) reject_at(path, fmt::format("{} is not a table; set it as a whole", toml_key(key)));
  }
}

void Document::erase(const std::string& table, const std::string& key) {
  if (!find({table, key})) return;
  std::erase_if(std::get<Value::Table>(find_named(root_, table)->data),
                [&](const Value::Entry& entry) { return entry.name == key; });
}

const Value* Document::find(const KeyPath& path) const {
  const Value* value = nullptr;
  const Value::Table* table = &root_;
  for (const std::string& key : path) {
    value = table ? find_named(*table, key) : nullptr;
    table = value ? as<Value::Table>(*value) : nullptr;
  }
  return value;
}

bool Document::is_inline(const KeyPath& path) const {
  return origins_.contains(path) && origins_.at(path).is_inline;
}

bool Document::is_stored(const KeyPath& path) const {
  return is_stored_ && origins_.contains(path) && origins_.at(path).from_file;
}

std::uint64_t Document::position(const KeyPath& path) const {
  return origins_.contains(path) ? origins_.at(path).position : Origin().position;
}

std::string Document::place(KeyPath path) const {
  while (!path.empty() && !origins_.contains(path)) path.pop_back();
  return path.empty() ? file_name_ + ":1" : origins_.at(path).place;
}

void Document::reject_at(const KeyPath& path, const std::string& message) const {
  reject("{}: {}", place(path), message);
}

}  // namespace hpsweep
