#pragma once

#include "sweep/config/config.hpp"

// The config as a sweep's directory keeps it, and what a resume may change in it.
namespace hpsweep {

constexpr const char* stored_config_name = "config.toml";

// Each entry of `tables` as a [table] of TOML.
std::string toml_text(const Value::Table& tables);

// TOML that reads back as the same config from any directory. Call it after read_config.
std::string stored_text(const Document& document, const Config& config);

// One phrase for each difference that a resume refuses: "sweep.seed (was 0, now 1)".
std::vector<std::string> refused_changes(const Config& before, const Config& now);

}  // namespace hpsweep
