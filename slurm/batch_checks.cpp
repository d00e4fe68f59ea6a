#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "core/base/text.hpp"
#include "slurm/batch_options.hpp"
#include "slurm/mpi_choice.hpp"
#include "slurm/node.hpp"
#include "slurm/rank_checks.hpp"

namespace hpsweep::slurm {
namespace {

std::optional<Finding> check_tasks(const BatchOptions& options, const Request& request) {
  const auto tasks = options.tasks();
  if (!tasks) return std::nullopt;
  constexpr const char* flag = "slurm.ntasks = ";
  const bool shares =
      options.gpus_per_rank() > 0 && options.gpus_per_rank() < 1 && options.gpus() > 0;
  auto finding =
      request.smaller_sizes.empty()
          ? check_rank_count(*tasks, *tasks / request.ranks_per_trial, request, flag)
          : check_sizes(*tasks, shares ? std::min(*tasks, *options.gpus()) : *tasks, request, flag);
  if (finding && finding->code != "idle-ranks" && options.gpus_per_node() > 0) {
    finding->remedy = "raise slurm.nodes or slurm.gpus_per_node, or lower trial.ranks";
  }
  return finding;
}

std::optional<Finding> check_nodes(const BatchOptions& options) {
  const auto nodes = options.nodes(), tasks = options.tasks();
  if (!nodes || !tasks || *tasks >= *nodes) return std::nullopt;
  return Finding{Severity::warning, "idle-nodes",
                 fmt::format("[slurm] asks for {} nodes, but {}", *nodes, count_of(*tasks, "task")),
                 fmt::format("set slurm.nodes = {}, or raise slurm.ntasks", *tasks)};
}

std::optional<Finding> check_cpu_count(const BatchOptions& options) {
  if (options.text("overcommit") && options.tasks().value_or(2) > options.nodes().value_or(1)) {
    return Finding{Severity::error, "cpu-overlap",
                   "with slurm.overcommit, all the ranks of a node share the CPUs of 1 task",
                   "remove slurm.overcommit"};
  }
  const auto cpus = options.count("cpus-per-gpu"), gpus = options.gpus(), tasks = options.tasks();
  if (!cpus || gpus.value_or(0) == 0 || !tasks || *cpus >= (*tasks + *gpus - 1) / *gpus) {
    return std::nullopt;
  }
  return Finding{Severity::error, "cpu-overlap",
                 fmt::format("[slurm] asks for {} for {}", count_of(*cpus * *gpus, "CPU"),
                             count_of(*tasks, "rank")),
                 "use slurm.cpus_per_task in place of slurm.cpus_per_gpu"};
}

std::optional<Finding> check_gpu_count(const BatchOptions& options, const Request& request) {
  const double share = options.gpus_per_rank();
  const auto gpus = options.gpus(), tasks = options.tasks();
  if (share <= 0) {
    if (!options.asks_for_gpus()) return std::nullopt;
    return Finding{Severity::warning, "idle-gpus",
                   fmt::format("[slurm] asks for {}, but trial.gpus_per_rank is 0",
                               gpus ? count_of(*gpus, "GPU") : "GPUs"),
                   "set trial.gpus_per_rank = 1, or remove the GPUs from [slurm]"};
  }
  const std::int64_t each = gpus_each_rank_sees(share);
  const auto within_reach = options.gpus_per_node() ? options.gpus_per_node() : gpus;
  if (!options.asks_for_gpus() && !within_reach && options.may_come_with_gpus()) {
    return Finding{
        Severity::warning, "gpu-missing",
        fmt::format("trial.gpus_per_rank is {:g}, but [slurm] asks for no GPU by name", share),
        fmt::format("unless those nodes come with their GPUs, set slurm.gpus_per_node = {} or more",
                    each)};
  }
  if (!options.asks_for_gpus() || within_reach.value_or(each) < each) {
    return Finding{Severity::error, "gpu-missing",
                   fmt::format("trial.gpus_per_rank is {:g}, but [slurm] asks for {} on a node",
                               share, count_of(within_reach.value_or(0), "GPU")),
                   fmt::format("set slurm.gpus_per_node = {} or more", each)};
  }
  if (share < 1 && tasks == 1 && options.shards_per_node() > 1) {
    return Finding{Severity::warning, "idle-gpus",
                   fmt::format("[slurm] asks for {} shards of a GPU, but for 1 task",
                               *options.shards_per_node()),
                   "set slurm.ntasks to the number of trials that fit those shards"};
  }
  const int least = request.sizes().front();
  if (!gpus || !tasks || *tasks < least) return std::nullopt;

  const std::int64_t workers = *tasks - (request.smaller_sizes.empty() ? *tasks % least : 0);
  const std::int64_t needed = gpus_for(workers, least, share);
  if (*gpus < needed) {
    return Finding{
        Severity::error, "gpu-shared",
        fmt::format("[slurm] asks for {}, but {} at trial.gpus_per_rank = {:g}, in trials of {}, "
                    "need {}",
                    count_of(*gpus, "GPU"), count_of(workers, "rank"), share, least, needed),
        "raise slurm.gpus_per_node, or lower slurm.ntasks_per_node or trial.ranks"};
  }
  if (*gpus <= workers * each) return std::nullopt;
  return Finding{Severity::warning, "idle-gpus",
                 fmt::format("[slurm] asks for {}, but the ranks would use {}",
                             count_of(*gpus, "GPU"), workers * each),
                 "lower slurm.gpus_per_node, or raise slurm.ntasks_per_node"};
}

std::optional<Finding> check_isolation(const BatchOptions& options, const Request& request) {
  const bool alone_on_node = options.count("ntasks-per-node") == 1 ||
                             (options.nodes() && options.nodes() == options.tasks());
  const bool unbound =
      options.uses_mpirun() || options.text("gpu-bind") == "none" || options.text("tres-bind");
  if (!options.mentions("gpu-bind") || options.gpus_per_rank() <= 0 ||
      request.ranks_per_trial == 1 || alone_on_node || unbound) {
    return std::nullopt;
  }
  return Finding{
      Severity::warning, "gpu-isolated",
      fmt::format(
          "this binding hides the GPUs of a trial's {} ranks from each other, so NCCL may fail",
          request.ranks_per_trial),
      "remove slurm.gpu_bind"};
}

// Only a warning, since the compute nodes may have what the login node lacks.
std::optional<Finding> check_mpi(const BatchOptions& options, const BatchJob& job) {
  if (!job.mpi || !options.setup().empty()) return std::nullopt;
  const auto finding = [](const std::string& cause, const char* remedy) {
    return Finding{Severity::warning, "world-size", "the job will most likely not start: " + cause,
                   remedy};
  };
  constexpr const char* load_mpi = "load the module of an MPI, here or in slurm.setup";
  if (options.uses_mpirun() && !job.mpi->has_mpirun) return finding("there is no mpirun", load_mpi);
  if (options.tasks() == 1) return std::nullopt;
  if (!job.mpi->kind) return finding(job.mpi->text, load_mpi);
  const std::string plugin = options.mpi().value_or("");
  if (!options.uses_mpirun() && (plugin == "pmix" || plugin == "pmi2") &&
      !srun_plugin_for(*job.mpi->kind, {plugin}))
    return finding(fmt::format("--mpi={} does not suit {}", plugin, job.mpi->text),
                   "remove slurm.mpi");
  return std::nullopt;
}

}  // namespace

std::vector<Finding> check_request(const BatchJob& job) {
  const BatchOptions options(job);
  std::vector<Finding> findings;
  for (const auto& finding : {check_tasks(options, job.request), check_cpu_count(options),
                              check_gpu_count(options, job.request), check_nodes(options),
                              check_isolation(options, job.request), check_mpi(options, job)}) {
    if (finding) findings.push_back(*finding);
  }
  drop_ignored(findings, job.request.ignore);
  return findings;
}

std::optional<int> requested_ranks(const BatchJob& job) {
  const auto tasks = BatchOptions(job).tasks();
  if (!tasks || *tasks > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(*tasks);
}

}  // namespace hpsweep::slurm
