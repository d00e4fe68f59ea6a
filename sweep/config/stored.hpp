#pragma once

#include "sweep/config/config.hpp"

// The config as a sweep's directory keeps it, and what a resume may change in it.
namespace hpsweep {

constexpr const char* stored_config_name = "config.toml";

// Each entry of `tables` as a [table] of TOML.
std::string toml_text(const Value::Table& tables);

// TOML that reads back as the same config from any directory. Call it after read_config.
std::string stored_text(const Document& document, const Config& config);

// A difference that a resume refuses.
struct SettingChange {
  std::string table, key;  // The key is empty if the table's order has changed.
  std::string text;        // For people: "sweep.seed (was 0, now 1)".
};
std::vector<SettingChange> setting_changes(const Config& before, const Config& now);
std::vector<std::string> texts_of(const std::vector<SettingChange>& changes);
// The texts of setting_changes().
std::vector<std::string> refused_changes(const Config& before, const Config& now);

}  // namespace hpsweep
