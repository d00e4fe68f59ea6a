#pragma once

#include <cstdint>
#include <functional>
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
  bool config_from_stdin = false, json = false, watch = false;
  std::string named_trial;  // Its number, or "best".
  // init
  std::string kind = "python";
  // check
  bool only_directory = false;
  // sbatch
  bool commented = false;
  // status
  std::string get, job;
  bool lists_trials = false;
  // report
  std::vector<std::string> more_directories;
  std::string output;
  // stop
  std::optional<int> trial;
  // add
  std::vector<std::string> point;  // NAME=VALUE.
  std::optional<std::int64_t> trials;
  // replay
  std::optional<int> top, repeats;
  bool sbatch = false;
  // clean
  std::optional<std::int64_t> keep;
  bool dry_run = false;
};

// A command that starts MPI does not return: it ends the process itself.
ExitStatus run_command(const Arguments& arguments);
ExitStatus replay_command(const Arguments& arguments);
ExitStatus check_command(const Arguments& arguments);
ExitStatus init_command(const Arguments& arguments);
ExitStatus sbatch_command(const Arguments& arguments);
ExitStatus status_command(const Arguments& arguments);
ExitStatus report_command(const Arguments& arguments);
ExitStatus logs_command(const Arguments& arguments);
ExitStatus clean_command(const Arguments& arguments);
ExitStatus add_command(const Arguments& arguments);
ExitStatus stop_command(const Arguments& arguments);

struct ConfigSource;
struct LoadedConfig;
struct StoredSweep;
namespace slurm {
struct BatchJob;
}

ConfigSource config_source(const Arguments& arguments);
ExitStatus run_sweep(const ConfigSource& source);
ExitStatus print_batch_script(ConfigSource source,
                              const std::function<void(slurm::BatchJob&)>& adjust);
int named_trial(const StoredSweep& sweep, const Arguments& arguments);
// For a command that repeats the work that it `began` then. A login node is shared, so it takes a
// tenth of a core at most.
double pause_after(double began);
void print_notes(const LoadedConfig& loaded);
// Only a warning, since the running jobs may end before this one starts.
void warn_if_it_cannot_join(const LoadedConfig& loaded, const ConfigSource& source);

// Runs the command `words` as that many ranks on this machine. Returns nothing for one rank, which
// this process is to be.
std::optional<ExitStatus> run_as_ranks(int ranks, const std::vector<std::string>& words);

std::string version_text();

}  // namespace hpsweep
