#include "slurm/observe.hpp"

#include <algorithm>
#include <cerrno>
#include <set>
#include <system_error>

#include "core/base/affinity.hpp"
#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/text.hpp"
#include "slurm/cgroups.hpp"
#include "slurm/findings.hpp"
#include "slurm/lists.hpp"
#include "slurm/schedulers.hpp"

namespace hpsweep::slurm {
namespace {

std::vector<int> granted_by_srun(const Environment& environment, const Topology& topology) {
  if (read_allocation(environment).launch != Launch::srun) return {};
  auto cpus = parse_bind_list(text_of(environment, "SLURM_CPU_BIND_TYPE"),
                              text_of(environment, "SLURM_CPU_BIND_LIST"));
  if (!cpus) return {};
  std::erase_if(*cpus, [&](int cpu) { return !std::ranges::binary_search(topology.cpuset, cpu); });
  return *cpus;
}

bool step_leaves_cpus(const Environment& environment) {
  const Allocation step = read_allocation(environment);
  if (step.launch != Launch::srun || step.heterogeneous) return false;
  std::int64_t granted = 0;
  for (const auto& node : job_nodes(environment)) granted += node.second;
  return std::int64_t{step.launched_tasks} * std::max(step.cpus_per_task, 1) < granted;
}

// Includes 0, the calling thread, in case /proc is not there.
std::set<pid_t> thread_ids() {
  std::set<pid_t> threads{0};
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator("/proc/self/task", unreadable)) {
    threads.insert(parse_number<pid_t>(entry.path().filename().string()).value_or(0));
  }
  return threads;
}

}  // namespace

RankFacts describe_rank(std::string host, Environment environment, const Topology& topology,
                        const std::vector<int>& mask) {
  const std::vector<int> granted = granted_by_srun(environment, topology);
  environment.erase("SLURM_CPU_BIND_TYPE");
  environment.erase("SLURM_CPU_BIND_LIST");
  const auto counts = parse_counts(text_of(environment, "SLURM_JOB_CPUS_PER_NODE"));
  if (!prints_for_job(environment)) {
    environment.erase("SLURM_JOB_NODELIST");
    environment.erase("SLURM_JOB_CPUS_PER_NODE");
    environment.erase("LSB_MCPU_HOSTS");
  }
  return {.host = std::move(host),
          .environment = std::move(environment),
          .mask = CpuSet(topology.select(mask)),
          .granted = CpuSet(topology.select(granted)),
          .cpuset_cores = count_cores(topology.select(topology.cpuset)),
          .fewest_cpus_on_a_node = counts && !counts->empty() ? std::ranges::min(*counts) : 0,
          .machine_cpus = static_cast<int>(topology.cpus.size())};
}

RankFacts observe(bool with_gpus) {
  const Topology topology = read_topology();
  RankFacts facts = describe_rank(host_name(), current_environment(), topology, current_mask());
  facts.cpu_quota = read_cpu_quota();
  if (with_gpus) facts.gpus = ask_driver(topology.cpus);
  if (prints_for_job(facts.environment)) {
    facts.other_job_nodes = nodes_of_other_job(facts.environment);
    if (step_leaves_cpus(facts.environment))
      facts.job_cpus_per_task = cpus_per_task_of_job(facts.environment);
  }
  return facts;
}

void bind_process(const std::vector<int>& cpus) {
  // The second pass catches a thread that a still unbound one started during the first.
  for (int pass = 0; pass < 2; ++pass) {
    for (const pid_t thread : thread_ids()) {
      if (set_mask(thread, cpus) || errno == ESRCH) continue;
      const std::string cause = std::generic_category().message(errno);
      fail("cannot bind to CPUs {} on {}: {}; set affinity.bind = false", ranges_text(cpus),
           host_name(), cause);
    }
  }
}

}  // namespace hpsweep::slurm
