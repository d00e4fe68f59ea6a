#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/error.hpp"

namespace hpsweep {

// The command line. Each command reads its own part.
struct Arguments {
  // Of several commands.
  std::string config, directory;
  std::vector<std::string> overrides;
  bool fresh = false, retry_failed = false, accept_changes = false, join = false;
  std::optional<int> ranks;
  bool config_from_stdin = false, json = false;
  // init
  std::string kind = "python";
  // check
  bool only_directory = false;
  // sbatch
  bool commented = false;
  // status
  std::string get, job;
  bool watch = false, lists_trials = false;
  // report
  std::vector<std::string> more_directories;
  std::string output;
  // stop
  std::optional<int> trial;
  // add
  std::vector<std::string> point;  // NAME=VALUE.
  std::optional<std::int64_t> trials;
  // replay
  std::string replayed;  // A trial's number, or "best".
  std::optional<int> top, repeats;
};

// A command that starts MPI does not return: it ends the process itself.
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

// Runs the command `words` as that many ranks on this machine. Returns nothing for one rank, which
// this process is to be.
std::optional<ExitStatus> run_as_ranks(int ranks, const std::vector<std::string>& words);

std::string version_text();

}  // namespace hpsweep
