#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/mpi_kind.hpp"
#include "hpsweep/value.hpp"
#include "slurm/findings.hpp"
#include "slurm/plan.hpp"

namespace hpsweep::slurm {

struct BatchJob {
  std::string name;
  std::string program;                 // The absolute path of hpsweep.
  std::string directory;               // The sweep's.
  std::vector<std::string> arguments;  // The config's path and --set pairs.
  Value::Table options;                // The [slurm] table as written.
  Request request;
  bool commented = false;  // Explains each part, for the templates.
  // Copied into the script, so later edits do not count. A replay has none.
  std::optional<std::string> config_text;
  std::vector<std::string> first_flags;  // For the job's first start alone, such as --fresh.
  bool join = false;                     // Other jobs may work on the sweep too.
  std::string default_mpi;               // For srun's --mpi. Empty leaves it to the site.
  bool needs_mpirun = false;             // No plugin of srun's suits the MPI library.
  std::string command = "run";
  std::string comment;  // For the job, unless the options have one.
  // What the shell that submits the job has.
  struct Mpi {
    std::string text;  // The library, or why there is none.
    std::optional<MpiKind> kind;
    bool has_mpirun = false;
  };
  std::optional<Mpi> mpi;
};

// Cause and remedy, if this cannot be an entry of [slurm]. The functions below throw it as Error.
std::optional<std::string> option_problem(std::string_view key, const Value& value);

// Where the resources asked for do not fit the trials, with `ignore` applied.
std::vector<Finding> check_request(const BatchJob& job);

// The ranks that the script starts, or nothing if SLURM chooses their number.
std::optional<int> requested_ranks(const BatchJob& job);

// For a job that was sized for a whole sweep: it asks for no more than its trials can use.
void shrink_to_trials(BatchJob& job);

std::string batch_script(const BatchJob& job);

}  // namespace hpsweep::slurm
