#pragma once

#include <optional>
#include <string>
#include <vector>

#include "slurm/allocation.hpp"
#include "slurm/cpus.hpp"
#include "slurm/gpus.hpp"
#include "slurm/topology.hpp"

namespace hpsweep::slurm {

// What one rank finds around it. Rank 0 gathers these from all, so nothing here grows with the job.
struct RankFacts {
  std::string host;
  Environment environment;  // Only the first rank keeps the lists of the job's nodes.
  CpuSet mask;              // Where it may run now.
  CpuSet granted;           // Where srun put this node's tasks, if it says so.
  int cpuset_cores = 0;     // The cores of its cgroup: the whole node's if nothing confines it.
  int fewest_cpus_on_a_node = 0;  // Of the job's grants; 0 outside SLURM.
  std::optional<double> cpu_quota;
  VisibleGpus gpus;
  int machine_cpus = 0;
  // These two are known to the first rank alone.
  int job_cpus_per_task = 0;                 // 0 unless the step has fewer CPUs than its job.
  std::vector<std::string> other_job_nodes;  // Under PBS or LSF.

  void fields(auto& visit) {
    visit(host, environment, mask, granted, cpuset_cores, fewest_cpus_on_a_node, cpu_quota, gpus,
          machine_cpus, job_cpus_per_task, other_job_nodes);
  }
};

// Without `with_gpus` the GPU drivers are left alone.
RankFacts observe(bool with_gpus);

// The pure part of observe(), which leaves out the quota, the GPUs and what a scheduler is asked.
RankFacts describe_rank(std::string host, Environment environment, const Topology& topology,
                        const std::vector<int>& mask);

// Pins every thread of this process, and so its future threads and children. Throws Error.
void bind_process(const std::vector<int>& cpus);

}  // namespace hpsweep::slurm
