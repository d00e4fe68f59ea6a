#include "sweep/config/stored.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/config/params.hpp"

namespace hpsweep {
namespace {

Value::Table fixed_settings(const Config& config) {
  Value::Table settings = config.fixed;
  for (const Parameter& parameter : config.space) {
    settings.push_back({"params." + parameter.name, declaration(parameter)});
  }
  return settings;
}

std::vector<std::string> searched_names(const Config& config) {
  std::vector<std::string> names;
  for (const Parameter& parameter : config.space) {
    if (parameter.searched()) names.push_back(parameter.name);
  }
  return names;
}

}  // namespace

std::string stored_text(const Document& document, const Config& config) {
  std::vector<std::string> tables;
  for (const auto& [name, table] : document.root()) {
    std::string text = fmt::format("[{}]\n", name);
    if (name == "params") {
      // Whole names in quotes keep their order, where TOML would gather a namespace's keys.
      for (const Parameter& parameter : config.space) {
        text += fmt::format("{} = {}\n", toml_key(parameter.name), to_toml(declaration(parameter)));
      }
    } else {
      for (const auto& [key, value] : *as<Value::Table>(table)) {
        text += fmt::format("{} = {}\n", toml_key(key), to_toml(value));
      }
    }
    tables.push_back(std::move(text));
  }
  // One path that is not UTF-8 would have the whole text read as Latin-1.
  return valid_utf8(join(tables, "\n"));
}

std::vector<std::string> refused_changes(const Config& before, const Config& now) {
  const Value::Table old_settings = fixed_settings(before), new_settings = fixed_settings(now);
  const auto shown = [](const Value* value) {
    return value ? first_line(to_toml(*value), 60) : "not set";
  };
  std::vector<std::string> changes;
  for (const auto& [key, value] : old_settings) {
    const Value* current = find_named(new_settings, key);
    if (current && *current == value) continue;
    changes.push_back(fmt::format("{} (was {}, now {})", key, shown(&value), shown(current)));
  }
  for (const auto& [key, value] : new_settings) {
    if (find_named(old_settings, key)) continue;
    changes.push_back(fmt::format("{} (was not set, now {})", key, shown(&value)));
  }
  if (changes.empty() && now.search == "grid" && searched_names(before) != searched_names(now)) {
    changes.emplace_back("params (their order, which numbers the grid)");
  }
  return changes;
}

}  // namespace hpsweep
