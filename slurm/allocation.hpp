#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hpsweep::slurm {

using Environment = std::map<std::string, std::string>;

// The variables that this library reads, where they are set and not empty.
Environment current_environment();

// The variable's value, or an empty string if it is not set.
std::string text_of(const Environment& environment, const std::string& name);

enum class Launch {
  none,    // No launcher and no SLURM job.
  srun,    // As a task of a job step.
  mpirun,  // Any MPI's own launcher, inside a job or not.
  flux,    // As a task of `flux run`.
  plain,   // Directly in a batch script or an salloc shell.
};

// What one process is told of its job. A count is 0 where it is told nothing.
struct Allocation {
  Launch launch = Launch::none;
  int rank = 0;  // As the launcher numbers it.
  int launched_tasks = 0;
  bool hydra = false;  // The launcher is MPICH's or Intel's mpirun.

  std::string job_id;  // Empty outside SLURM.
  bool heterogeneous = false;
  int job_tasks = 0;  // Only when plain: launchers overwrite it.
  int cpus_per_task = 0;

  std::string node;  // SLURM's name for this host; empty on a login node.
  int cpus_on_node = 0;
  int gpus_on_node = 0;

  [[nodiscard]] bool has_launcher() const {
    return launch != Launch::none && launch != Launch::plain;
  }
  [[nodiscard]] bool in_job() const { return !job_id.empty(); }
};

Allocation read_allocation(const Environment& environment);

// The job's nodes, each with the CPUs granted there (0 if unknown). Empty if SLURM names none.
std::map<std::string, int> job_nodes(const Environment& environment);

// The functions below are in squeue.cpp, and may wait up to 3 seconds for the scheduler.

// When the job's time limit ends it, in Unix seconds. SLURM 23.02 and later put that in the
// environment. Otherwise the scheduler has to be asked, so call it on one rank.
std::optional<double> job_end_time(const Environment& environment);

// The job's own --cpus-per-task, which srun overwrites in the environment. It asks squeue, and is 0
// without an answer.
int cpus_per_task_of_job(const Environment& environment);

struct ListedJob {
  std::string id;     // As in 123, 123_4 or 123_[5-19].
  std::string array;  // The id of its array, or its own.
  bool is_pending = false;
  std::string reason;  // Why it is pending.
  std::string start;   // When SLURM expects it to start, if it can tell.
  std::string comment;
};
// This user's jobs that are pending, starting or running. None if squeue does not answer.
std::vector<ListedJob> listed_jobs();

// True only if squeue proves that no process of the job runs: the job has ended, is forgotten, or
// waits in the queue again.
bool job_is_gone(const std::string& job_id);

}  // namespace hpsweep::slurm
