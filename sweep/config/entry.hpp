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
  std::string root, copy;     // With a snapshot: the project's folder, and the copy of it.
  bool runs_in_copy = false;  // Whether the working directory lies in the copy too.
  bool reads_input = false;   // The trial gets hpsweep's standard input, as a debugger needs.

  void fields(auto& visit) { visit(version, root, copy, runs_in_copy, reads_input); }
};

// The code that a trial runs, and how it is started.
struct Entry {
  enum class Kind { plugin, python, command };
  using Pairs = std::vector<std::pair<std::string, std::string>>;

  Kind kind = Kind::plugin;
  std::string plugin;  // A shipped plugin's name, or an absolute path.

  std::string module;  // The absolute path of a file, or a directory joined to a name to import.
  std::string function, interpreter;
  bool reuse = true;
  // Without the key, hpsweep chooses for a function, and preloads nothing for a command.
  std::optional<std::vector<std::string>> preload;

  // The texts below are templates: see placeholders.hpp.
  std::vector<std::string> command, wrapper;
  Pairs env;
  std::string cwd;
  Pairs patterns;  // A regular expression for each metric.
  double stop_grace = 0;
  bool rank_variables = true;

  bool snapshot = false;
  std::string snapshot_path;  // Once it has been taken.
  LaunchCode code;            // Found at launch, and not read from the config.

  // Those that its templates use as ${NAME}.
  [[nodiscard]] std::set<std::string> variable_names() const;
};

// Where "train.py" is in `python -u train.py` or `torchrun --standalone train.py`. It may be past
// the end.
std::size_t script_position(const std::vector<std::string>& command);

// Reads the keys of [trial] that describe the code into config.trial.entry. `base` is empty for a
// stored config.
void read_entry(Section& section, const std::filesystem::path& base, Config& config);

}  // namespace hpsweep
