#include "slurm/allocation.hpp"

#include <algorithm>
#include <array>

#include "core/base/text.hpp"
#include "slurm/lists.hpp"

namespace hpsweep::slurm {
namespace {

constexpr std::array variables{
    // GPUs and threads
    "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "MKL_NUM_THREADS",
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
    // Launchers
    "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PALS_RANKID", "PMI_RANK",
    "PMI_SIZE", "PMIX_RANK", "PMI_FD", "OMPI_VERSION",
    // SLURM
    "SLURMD_NODENAME", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_CPUS_ON_NODE",
    "SLURM_CPUS_PER_TASK", "SLURM_CPU_BIND_LIST", "SLURM_CPU_BIND_TYPE", "SLURM_GPUS_ON_NODE",
    "SLURM_HET_SIZE", "SLURM_JOB_CPUS_PER_NODE", "SLURM_JOB_END_TIME", "SLURM_JOB_GPUS",
    "SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_STEP_GPUS",
    "SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS",
    // Other schedulers
    "FLUX_JOB_ID", "FLUX_JOB_SIZE", "FLUX_TASK_RANK", "FLUX_URI", "LSB_JOBID", "LSB_JOBINDEX",
    "LSB_MCPU_HOSTS", "PBS_JOBID", "PBS_NODEFILE", "PBS_WALLTIME"};

int count_in(const Environment& environment, const std::string& name) {
  return std::max(0, parse_number<int>(text_of(environment, name)).value_or(0));
}

// The batch, extern and interactive steps have ids just below 2^32, and run no tasks of srun's.
bool in_srun_step(const Environment& environment) {
  const auto step = parse_number<std::int64_t>(text_of(environment, "SLURM_STEP_ID")).value_or(0);
  return count_in(environment, "SLURM_STEP_NUM_TASKS") > 0 && step >= 0 && step < 0xfffffff0;
}

int count_granted_gpus(const Environment& environment, Launch launch) {
  if (environment.contains("SLURM_GPUS_ON_NODE")) {
    return count_in(environment, "SLURM_GPUS_ON_NODE");
  }
  // A step inherits the batch node's SLURM_JOB_GPUS, wherever it runs and whatever it was given.
  const char* list = launch == Launch::plain ? "SLURM_JOB_GPUS" : "SLURM_STEP_GPUS";
  return static_cast<int>(parse_gpu_list(text_of(environment, list)).size());
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (const char* name : variables) {
    if (const auto value = environment_variable(name)) environment[name] = *value;
  }
  return environment;
}

std::string text_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

Allocation read_allocation(const Environment& environment) {
  Allocation allocation{.job_id = text_of(environment, "SLURM_JOB_ID")};
  const auto launched_by = [&](Launch launch, const char* rank, const char* size) {
    allocation.launch = launch;
    allocation.rank = count_in(environment, rank);
    allocation.launched_tasks = count_in(environment, size);
  };
  // Innermost first: mpirun and Flux may start their daemons as tasks of another launcher.
  if (environment.contains("OMPI_COMM_WORLD_SIZE")) {
    launched_by(Launch::mpirun, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  } else if (environment.contains("MPI_LOCALNRANKS")) {
    allocation.hydra = true;
    launched_by(Launch::mpirun, "PMI_RANK", "PMI_SIZE");
  } else if (environment.contains("FLUX_TASK_RANK")) {
    launched_by(Launch::flux, "FLUX_TASK_RANK", "FLUX_JOB_SIZE");
  } else if (in_srun_step(environment)) {
    launched_by(Launch::srun, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  } else if (environment.contains("PALS_RANKID")) {  // Cray's mpiexec.
    launched_by(Launch::mpirun, "PALS_RANKID", "PMI_SIZE");
  } else if (environment.contains("PMI_RANK") || environment.contains("PMIX_RANK")) {
    launched_by(Launch::mpirun, environment.contains("PMI_RANK") ? "PMI_RANK" : "PMIX_RANK",
                "PMI_SIZE");
  } else if (allocation.in_job()) {
    allocation.launch = Launch::plain;
    allocation.job_tasks = count_in(environment, "SLURM_NTASKS");
  }
  if (!allocation.in_job()) return allocation;
  allocation.heterogeneous = count_in(environment, "SLURM_HET_SIZE") > 1;
  allocation.cpus_per_task = count_in(environment, "SLURM_CPUS_PER_TASK");
  allocation.node = text_of(environment, "SLURMD_NODENAME");
  allocation.cpus_on_node = count_in(environment, "SLURM_CPUS_ON_NODE");
  allocation.gpus_on_node = count_granted_gpus(environment, allocation.launch);
  return allocation;
}

std::map<std::string, int> job_nodes(const Environment& environment) {
  const auto names = parse_host_list(text_of(environment, "SLURM_JOB_NODELIST"));
  if (!names) return {};
  const auto cpus = parse_counts(text_of(environment, "SLURM_JOB_CPUS_PER_NODE"));
  // In a heterogeneous job the two lists may describe different components.
  const bool paired =
      cpus && cpus->size() == names->size() && !read_allocation(environment).heterogeneous;
  std::map<std::string, int> nodes;
  for (std::size_t i = 0; i < names->size(); ++i) nodes[(*names)[i]] = paired ? (*cpus)[i] : 0;
  return nodes;
}

}  // namespace hpsweep::slurm
