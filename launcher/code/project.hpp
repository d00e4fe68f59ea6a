#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "sweep/config/config.hpp"

// The user's project: where it lies, and which of its files are code.
namespace hpsweep {

// The folder of the function, the plugin or the script, or else the one where the command runs.
fs::path entry_folder(const Entry& entry);
// The git work tree that holds the entry, or else its folder. Empty for a shipped plugin.
fs::path project_root(const Entry& entry);

// The files that the entry names: the function's, the plugin, or a command's program and scripts.
std::vector<fs::path> named_files(const Entry& entry);
// The plugin, or the command's program if it is named by a path and is no interpreter. It need not
// exist.
std::optional<fs::path> own_program(const Entry& entry);

// The named files, and the source and settings files that git lists, or else that lie under `root`.
// Of a very large project it has those that are nearest to the entry.
CodeFiles list_code(const Config& config, const fs::path& root, const fs::path& config_file);

// For the name of a file or a variable: HF_TOKEN does, and tokenizer.yaml does not.
bool sounds_like_credential(std::string name);

// Nothing if the file cannot be read.
std::optional<std::string> digest_of(const fs::path& file);
// A code version, such as v1a2b3c4d, from any text.
std::string version_from(std::string_view text);

// The path from `root`, or the whole path if it lies outside.
std::string name_in(const fs::path& root, const fs::path& path);
bool is_within(const fs::path& path, const fs::path& folder);
// The text with its variables filled in, unless it differs from trial to trial.
std::optional<std::string> fixed_text(const std::string& text);

}  // namespace hpsweep
