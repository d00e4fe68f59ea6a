#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/text.hpp"
#include "slurm/node.hpp"

namespace hpsweep::slurm {
namespace {

// "2 CPUs (0-1)"
std::string cpus_text(const std::vector<Cpu>& cpus) {
  return fmt::format("{} ({})", count_of(std::ssize(cpus), "CPU"), ranges_text(ids_of(cpus)));
}

std::optional<Finding> check_overlap(const Node& node, const std::vector<Cpu>& cpus) {
  const Allocation& job = node.allocation();
  const auto overlap = [&](const std::vector<Rank*>& ranks, const std::string& what,
                           std::string remedy) {
    return Finding{job.in_job() ? Severity::error : Severity::warning, "cpu-overlap",
                   fmt::format("{} share {} ({})", count_of(std::ssize(ranks), "rank"), what,
                               ranks_on(node, ranks)),
                   std::move(remedy)};
  };
  const auto ranks = std::ssize(node.ranks);
  const bool srun = job.launch == Launch::srun;
  const std::string unpin = srun ? "pass --cpu-bind=cores to srun"
                            : job.launch == Launch::flux
                                ? "pass -o cpu-affinity=per-task to flux run"
                                : "pass --bind-to none to mpirun";
  const std::string ask_for_more = fmt::format(
      "ask for a CPU for each rank: --ntasks-per-node={} --cpus-per-task=1 or more, without {}",
      ranks, srun ? "--overcommit" : "mpirun's --oversubscribe");
  const int available =
      job.cpus_on_node > 0 ? job.cpus_on_node : node.ranks.front()->facts->cpuset_cores;

  if (std::ssize(cpus) < ranks) {
    return overlap(node.ranks, cpus_text(cpus),
                   available >= ranks ? unpin
                   : job.in_job()
                       ? ask_for_more
                       : fmt::format("start fewer ranks: --ranks or mpirun -np {}", cpus.size()));
  }
  for (const MaskGroup& group : node.groups) {
    if (group.cpus.size() < group.ranks.size()) {
      return overlap(group.ranks, cpus_text(group.cpus), unpin);
    }
  }
  if (const auto quota = node.ranks.front()->facts->cpu_quota; quota && std::ceil(*quota) < ranks) {
    return overlap(node.ranks, fmt::format("a cgroup quota of {:g} CPUs", *quota),
                   fmt::format("raise the container's limit (--cpus={}), or start {} on the node",
                               ranks, count_of(std::lround(std::ceil(*quota)), "rank")));
  }
  return std::nullopt;
}

std::optional<Finding> check_outside(const Node& node, const std::vector<Cpu>& cpus) {
  if (!node.outside) return std::nullopt;
  const std::vector<Cpu> granted = node.ranks.front()->facts->granted.unpack();
  return Finding{
      Severity::error, "cpu-outside",
      fmt::format("{} may run on {}, but SLURM grants {}", ranks_on(node, node.ranks),
                  cpus_text(cpus),
                  granted.empty() ? count_of(node.granted_cpus, "CPU") : cpus_text(granted)),
      !granted.empty() ? "set affinity.bind = true, or remove the taskset or numactl around hpsweep"
                       : "start with srun --cpu-bind=cores, or ask for whole nodes with "
                         "--exclusive; where the site binds no tasks, set affinity.ignore = "
                         "[\"cpu-outside\"]"};
}

std::optional<Finding> check_idle(const Node& node, const std::vector<Cpu>& cpus) {
  const Allocation& job = node.allocation();
  std::int64_t asked = 0;
  for (const Rank* rank : node.ranks)
    asked += std::max(rank->allocation.cpus_per_task, node.job_cpus_per_task);
  // Under srun --exact the node's count is the step's, and shrinks with a lost --cpus-per-task.
  const bool step_may_be_smaller = job.launch == Launch::srun && !job.heterogeneous;
  const int of_job = step_may_be_smaller ? node.ranks.front()->facts->fewest_cpus_on_a_node : 0;
  asked = std::min<std::int64_t>(asked, std::max(job.cpus_on_node, of_job));
  // CPUs that nobody asked for come from rounding up to cores or nodes. They count as idle only
  // where mpirun's binding keeps the ranks off half the cores or more.
  if (job.cpus_per_task == 0 && job.launch == Launch::mpirun) {
    const int cores = std::min(job.cpus_on_node, node.ranks.front()->facts->cpuset_cores);
    if (2 * std::ssize(cpus) <= job.cpus_on_node && 2 * count_cores(cpus) <= cores) {
      asked = job.cpus_on_node;
    }
  }
  if (std::ssize(cpus) >= asked) return std::nullopt;
  return Finding{Severity::warning, "idle-cpus",
                 fmt::format("{} can use only {} of the {} granted", ranks_on(node, node.ranks),
                             cpus_text(cpus), asked),
                 job.launch == Launch::mpirun
                     ? "pass --bind-to none to mpirun"
                     : fmt::format("pass --cpus-per-task={} to srun too",
                                   std::max(job.cpus_per_task, node.job_cpus_per_task))};
}

// Hardware threads count here, as OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK is what sites advise.
std::optional<Finding> check_threads(const Node& node) {
  for (const char* variable : {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}) {
    std::vector<Rank*> ranks = node.workers();
    std::erase_if(ranks, [&](const Rank* rank) {
      return threads_in(*rank, variable).value_or(0) <= rank->cpu_share;
    });
    if (ranks.empty()) continue;
    const int threads = *threads_in(*ranks.front(), variable);
    return Finding{
        Severity::warning, "threads",
        fmt::format("{} is {}, with {} to a rank ({})", variable, threads,
                    count_of(ranks.front()->cpu_share, "CPU"), ranks_on(node, ranks)),
        node.allocation().in_job()
            ? fmt::format("unset {}, or ask for --cpus-per-task={}", variable, threads)
            : fmt::format("unset {}, or set it to {}", variable, ranks.front()->cpu_share)};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Finding> check_cpus(const Node& node) {
  const std::vector<Cpu> cpus = node.cpus();
  std::vector<Finding> findings;
  for (const auto& finding : {check_overlap(node, cpus), check_outside(node, cpus),
                              check_idle(node, cpus), check_threads(node)}) {
    if (finding) findings.push_back(*finding);
  }
  return findings;
}

}  // namespace hpsweep::slurm
