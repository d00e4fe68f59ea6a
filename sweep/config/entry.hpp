#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hpsweep {

class Section;
struct Config;

// The code that a trial runs, and how it is started.
struct Entry {
  enum class Kind { plugin, python, command };
  using Pairs = std::vector<std::pair<std::string, std::string>>;

  Kind kind = Kind::plugin;
  std::string plugin;  // A shipped plugin's name, or an absolute path.

  std::string module;  // The absolute path of a file, or a directory joined to a name to import.
  std::string function, interpreter;
  bool reuse = true;

  // The texts below are templates: see sweep/placeholders.hpp.
  std::vector<std::string> command, wrapper;
  Pairs env;
  std::string cwd;
  Pairs patterns;  // A regular expression for each metric.
  double stop_grace = 0;
};

// Where "train.py" is in `python -u train.py`. It may be past the end.
std::size_t script_position(const std::vector<std::string>& command);

// Reads that part of [trial] into config.trial.entry. `base` is empty for a stored config.
void read_entry(Section& section, const std::filesystem::path& base, Config& config);

}  // namespace hpsweep
