#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/error.hpp"

namespace hpsweep {

// The command line. Each command reads its own part.
struct Arguments {
  std::string config;
  std::vector<std::string> overrides;
  bool fresh = false, retry_failed = false, config_from_stdin = false;
  bool json = false, commented = false, monitor = false;
  bool join = false;
  std::string job;
  std::string directory, get, which, kind = "python";
  std::vector<std::string> more_directories;  // Of a report that compares sweeps.
  std::string output;
  std::optional<int> trial;
  bool accept_changes = false;
  std::vector<std::string> point;  // NAME=VALUE.
  std::optional<std::int64_t> trials;
  std::optional<int> top, repeats;
};

// Those that start MPI end the process themselves.
ExitStatus run_command(const Arguments& arguments);
ExitStatus replay_command(const Arguments& arguments);
ExitStatus check_command(const Arguments& arguments);
ExitStatus init_command(const Arguments& arguments);
ExitStatus sbatch_command(const Arguments& arguments);
ExitStatus status_command(const Arguments& arguments);
ExitStatus report_command(const Arguments& arguments);
ExitStatus add_command(const Arguments& arguments);
ExitStatus stop_command(const Arguments& arguments);

struct ConfigSource;
struct LoadedConfig;
ConfigSource config_source(const Arguments& arguments);
ExitStatus run_sweep(const ConfigSource& source);
void print_notes(const LoadedConfig& loaded);
// Only a warning, since the running jobs may end before this one starts.
void warn_if_it_cannot_join(const LoadedConfig& loaded, const ConfigSource& source);

std::string version_text();

}  // namespace hpsweep
