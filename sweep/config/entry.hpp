#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sweep/config/code_version.hpp"

namespace hpsweep {

class Section;
struct Config;

// What rank 0 finds out about the trial's code when a launch begins, and tells every rank.
struct LaunchCode {
  CodeVersion version;
  std::string root;  // The project's folder. Empty for a shipped plugin.
  std::string copy;  // The copy of it, if there is a snapshot.
  std::string config_file;
  std::string program;  // The plugin or the command's own program, by its name in CodeFiles.
  bool program_is_copied = false;
  std::string program_copy;         // If that is to be started in its place.
  bool reads_input = false;         // The trial gets hpsweep's standard input, as a debugger needs.
  std::optional<CodeFiles> listed;  // The project's code. It stays on rank 0.

  void fields(auto& visit) {
    visit(version, root, copy, config_file, program, program_is_copied, program_copy, reads_input);
  }
};

// When a command saves an epoch: before or after it prints that epoch's metric.
enum class CheckpointOrder { before, after };

// The code that a trial runs, and how it is started.
struct Entry {
  enum class Kind { plugin, python, command };
  using Pairs = std::vector<std::pair<std::string, std::string>>;

  Kind kind = Kind::plugin;
  std::string plugin;  // A shipped plugin's name, or an absolute path.

  std::string module;    // The absolute path of a file, or a directory joined to a name to import.
  std::string function;  // Empty for a whole Optuna script, and for a stored function.
  std::vector<std::string> arguments;  // Of an Optuna script.
  std::string interpreter;
  bool reuse = true;
  // Without the key, hpsweep chooses for a function, and preloads nothing for a command.
  std::optional<std::vector<std::string>> preload;

  // The texts below are templates: see placeholders.hpp.
  std::vector<std::string> command, wrapper;
  Pairs env;
  std::string cwd;
  std::string inputs;      // If each trial has its own cwd: where to read what that lacks.
  Pairs patterns;          // A regular expression for each metric.
  std::string checkpoint;  // A pattern for what a command saves under its trial's directory.
  std::optional<CheckpointOrder> checkpoint_order;  // Without the key, hpsweep finds it out.
  double stop_grace = 0;
  bool rank_variables = true;

  bool snapshot = true;
  std::string snapshot_path;  // Once it has been taken.
  LaunchCode code;            // Found at launch, and not read from the config.

  // Whether `module` is a function that hpsweep.run has pickled.
  [[nodiscard]] bool is_stored_function() const { return module.ends_with(".pkl"); }
  // "train.py:train", or the file's name alone.
  [[nodiscard]] std::string python_name() const;
  // Those that its templates use as ${NAME}.
  [[nodiscard]] std::set<std::string> variable_names() const;
  // Puts code.program_copy in place of the plugin or the command's program.
  void use_copied_program();
};

// Where "train.py" is in `python -u train.py` or `torchrun --standalone train.py`. It may be past
// the end.
std::size_t script_position(const std::vector<std::string>& command);

// Reads the keys of [trial] that describe the code into config.trial.entry. `base` is empty for a
// stored config.
void read_entry(Section& section, const std::filesystem::path& base, Config& config);

}  // namespace hpsweep
