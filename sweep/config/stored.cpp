#include "sweep/config/stored.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/config/encoding.hpp"
#include "sweep/config/params.hpp"

namespace hpsweep {
namespace {

Value::Table fixed_settings(const Config& config) {
  Value::Table settings = config.fixed;
  for (const Parameter& parameter : config.space.all()) {
    settings.push_back({"params." + parameter.name, declaration(parameter)});
  }
  return settings;
}

}  // namespace

std::string toml_text(const Value::Table& tables) {
  std::vector<std::string> parts;
  for (const auto& [name, table] : tables) {
    std::string& text = parts.emplace_back(fmt::format("[{}]\n", name));
    for (const auto& [key, value] : *as<Value::Table>(table)) {
      text += fmt::format("{} = {}\n", toml_key(key), to_toml(value));
    }
  }
  return escape_bytes(join(parts, "\n"));
}

std::string stored_text(const Document& document, const Config& config) {
  Value::Table tables = document.root();
  if (Value* params = find_named(tables, "params")) {
    // Whole names in quotes keep their order, where TOML would gather a namespace's keys.
    Value::Table declarations;
    for (const Parameter& parameter : config.space.all()) {
      declarations.push_back({parameter.name, declaration(parameter)});
    }
    *params = {std::move(declarations)};
  }
  return toml_text(tables);
}

std::vector<SettingChange> setting_changes(const Config& before, const Config& now) {
  const Value::Table old_settings = fixed_settings(before), new_settings = fixed_settings(now);
  const auto shown = [](const Value* value) {
    return value ? first_line(to_toml(*value), 60) : "not set";
  };
  std::vector<SettingChange> changes;
  const auto note = [&](const std::string& name, const Value* was, const Value* is) {
    const std::size_t dot = name.find('.');
    changes.push_back({name.substr(0, dot), name.substr(dot + 1),
                       fmt::format("{} (was {}, now {})", name, shown(was), shown(is))});
  };
  for (const auto& [key, value] : old_settings) {
    const Value* current = find_named(new_settings, key);
    if (!current || *current != value) note(key, &value, current);
  }
  for (const auto& [key, value] : new_settings) {
    if (!find_named(old_settings, key)) note(key, nullptr, &value);
  }
  if (changes.empty() && now.search.source == PointSource::grid &&
      searched_names(before.space) != searched_names(now.space)) {
    changes.push_back({"params", "", "params (their order, which numbers the grid)"});
  }
  return changes;
}

std::vector<std::string> texts_of(const std::vector<SettingChange>& changes) {
  std::vector<std::string> texts;
  texts.reserve(changes.size());
  for (const SettingChange& change : changes) texts.push_back(change.text);
  return texts;
}

std::vector<std::string> refused_changes(const Config& before, const Config& now) {
  return texts_of(setting_changes(before, now));
}

}  // namespace hpsweep
