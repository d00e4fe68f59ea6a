#include "sweep/config/section.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <cctype>
#include "core/base/duration.hpp"
#include "core/base/text.hpp"

namespace hpsweep {

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  if (const auto nearest = nearest_word(word, known))
    return fmt::format("did you mean {}?", *nearest);
  if (known.empty()) return "leave it out";
  return known.size() == 1 ? "use " + known.front() : "use one of " + first_line(join(known), 400);
}

Section::Section(Document& document, std::string name)
    : document_(document), name_(std::move(name)) {
  const Value* value = document_.find({name_});
  if (value && !as<Value::Table>(*value)) {
    document_.reject_at({name_}, fmt::format("{0} must be a table; start it with [{0}]", name_));
  }
}

void Section::allow(const std::vector<std::string>& keys) const {
  for (const auto& [key, value] : entries()) {
    if (std::ranges::count(keys, key) > 0) continue;
    document_.reject_at({name_, key}, fmt::format("unknown key {}; {}", key_text({name_, key}),
                                                  suggestion(key, keys)));
  }
}

const Value* Section::find(const std::string& key) const { return document_.find({name_, key}); }

const Value::Table& Section::entries() const {
  static const Value::Table none;
  const Value* table = document_.find({name_});
  return table ? *as<Value::Table>(*table) : none;
}

std::optional<std::int64_t> Section::integer(const std::string& key, std::int64_t least,
                                             std::int64_t most,
                                             std::optional<std::int64_t> fallback) {
  const Value* value = find(key);
  if (!value) return noting(key, fallback);
  const auto given = as_integer(*value);
  if (!given || *given < least || *given > most) {
    reject_value(key, as_number(*value) > static_cast<double>(most)
                          ? fmt::format("at most {}, which is the limit", most)
                          : fmt::format("a whole number, {} or more", least));
  }
  return noting(key, given);
}

std::optional<double> Section::number(const std::string& key, std::optional<double> fallback) {
  const Value* value = find(key);
  if (!value) return noting(key, fallback);
  const auto given = as_number(*value);
  if (!given || !std::isfinite(*given)) reject_value(key, "a number, without quotes");
  return noting(key, given);
}

std::optional<double> Section::duration(const std::string& key, std::optional<double> fallback) {
  const Value* value = find(key);
  if (!value) return noting(key, fallback);
  const auto seconds = parse_duration(to_plain_text(*value));
  if (!seconds) reject_value(key, R"(a number of seconds, or like "90s", "1h30m" or "1-12:00:00")");
  return noting(key, seconds);
}

bool Section::flag(const std::string& key, bool fallback) {
  const Value* value = find(key);
  if (value && !as<bool>(*value)) reject_value(key, "true or false, without quotes");
  return *noting<bool>(key, value ? *as<bool>(*value) : fallback);
}

std::optional<std::string> Section::text(const std::string& key) {
  const Value* value = find(key);
  if (!value) return std::nullopt;
  // A number is let through, since --set sweep.name=2026 gives one.
  const bool scalar = as<std::string>(*value) || as<std::int64_t>(*value);
  const std::string given = to_plain_text(*value);
  if (!scalar || trim(given).empty() || given.find('\0') != given.npos) {
    reject_value(key, "some text, in double quotes");
  }
  return noting<std::string>(key, given);
}

std::vector<std::string> Section::texts(const std::string& key) {
  const Value* value = find(key);
  if (!value) return {};
  const Value::List items =
      as<Value::List>(*value) ? *as<Value::List>(*value) : Value::List{*value};
  std::vector<std::string> given;
  for (const Value& item : items) {
    if (!as<std::string>(item)) reject_value(key, R"(a list of texts, like ["a", "b"])");
    given.push_back(*as<std::string>(item));
  }
  note(key, {items});
  return given;
}

std::optional<std::string> Section::keyword(const std::string& key,
                                            const std::vector<std::string>& words,
                                            std::optional<std::string> fallback) {
  const Value* value = find(key);
  if (!value) return noting(key, std::move(fallback));
  const std::string word = lower_case(trim(to_plain_text(*value)));
  if (std::ranges::count(words, word) == 0) {
    reject(key, fmt::format("cannot be {}; {}", first_line(to_toml(*value), 60),
                            suggestion(word, words)));
  }
  return noting<std::string>(key, word);
}

// A name that really has a $ in it stays, so that a stored config still finds its files.
std::string Section::with_braced_variables(std::string path,
                                           const std::filesystem::path& base) const {
  if (base.empty() || path.find('$') == path.npos || reader().exists(base / path)) return path;
  const auto is_word = [](unsigned char c) {
    return c < 0x80 && (std::isalnum(c) != 0 || c == '_');
  };
  for (auto at = path.find('$'); at != path.npos; at = path.find('$', at + 1)) {
    const auto first = path.begin() + static_cast<std::ptrdiff_t>(at) + 1;
    const auto length = std::find_if_not(first, path.end(), is_word) - first;
    const bool begins_word = at == 0 || std::string_view("/-_.").find(path[at - 1]) != path.npos;
    if (begins_word && length > 0 && std::isdigit(*first) == 0)
      path.insert(at + 1 + length, "}").insert(at + 1, "{");
  }
  return path;
}

std::optional<std::filesystem::path> Section::path(const std::string& key,
                                                   const std::filesystem::path& base) {
  const auto written = text(key);
  if (!written || base.empty()) return written;
  std::string expanded;
  const std::string braced = with_braced_variables(*written, base);
  std::string_view rest = braced;
  if (rest.starts_with('~')) {
    const std::string user(rest.substr(1, rest.find('/') - 1));
    const auto home = user.empty() ? reader().variable("HOME") : reader().home_of(user);
    if (!home) reject(key, fmt::format("starts with ~{}, which has no home; spell it out", user));
    expanded = *home;
    rest.remove_prefix(user.size() + 1);
  }
  for (auto start = rest.find("${"); start != rest.npos; start = rest.find("${")) {
    const auto end = rest.find('}', start);
    if (end == rest.npos) reject(key, "has a ${ with no }; close it");
    const std::string variable(rest.substr(start + 2, end - start - 2));
    const auto value = reader().variable(variable);
    if (!value) {
      reject(key, fmt::format("uses ${{{0}}}, which is not set; export {0}, or spell the path out",
                              variable));
    }
    expanded += std::string(rest.substr(0, start)) + *value;
    rest.remove_prefix(end + 1);
  }
  auto absolute = (base / (expanded + std::string(rest))).lexically_normal();
  if (!absolute.has_filename()) absolute = absolute.parent_path();
  store(key, {absolute.string()});
  return absolute;
}

void Section::store(const std::string& key, Value value) {
  note(key, value);
  document_.put({name_, key}, std::move(value));
}

void Section::note(const std::string& key, Value value) {
  const std::string name = key_text({name_, key});
  std::erase_if(noted_, [&](const Value::Entry& entry) { return entry.name == name; });
  noted_.push_back({name, std::move(value)});
}

void Section::reject(const std::string& key, const std::string& message) const {
  document_.reject_at({name_, key}, key_text({name_, key}) + " " + message);
}

void Section::reject_value(const std::string& key, const std::string& wanted) const {
  reject(key, fmt::format("is {}; make it {}", first_line(to_toml(*find(key)), 60), wanted));
}

}  // namespace hpsweep
