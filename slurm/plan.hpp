#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "slurm/findings.hpp"
#include "slurm/observe.hpp"

namespace hpsweep::slurm {

struct Request {
  int ranks_per_trial = 1;              // The most, if trials differ.
  std::optional<double> gpus_per_rank;  // By default 1 if the job has GPUs, else 0.
  bool bind = true;
  std::vector<std::string> ignore;
  std::optional<std::int64_t> most_trials;  // Slots past this many are made, but reported as idle.
  bool takes_amd_gpus = true;      // False for a plugin, which then does not get them by default.
  std::vector<int> smaller_sizes;  // The other trials' numbers of ranks, rising.

  [[nodiscard]] std::vector<int> sizes() const {
    std::vector<int> all = smaller_sizes;
    all.push_back(ranks_per_trial);
    return all;
  }
};

struct RankPlan {
  int rank = 0;
  std::string node;
  std::vector<int> cpus;
  bool bind = false;  // Whether the rank must call bind_process(cpus) to get there.
  int threads = 1;
  std::vector<int> gpus;  // Ordinals as that process sees them.
  std::vector<std::string> gpu_uuids;
  std::vector<int> slots;  // The smallest first. None for an idle rank.

  void fields(auto& visit) { visit(rank, node, cpus, bind, threads, gpus, gpu_uuids, slots); }
};

struct Plan {
  std::vector<RankPlan> ranks;
  std::vector<std::vector<int>> slots;  // World ranks, node by node, the trial's rank 0 first.
  std::vector<int> layers;              // By slot. The slots of one layer do not overlap.
  double gpus_per_rank = 0;             // 0 also if gpu-missing was ignored and a rank has none.
  std::vector<Finding> findings;        // One of each code at most, errors first.

  void fields(auto& visit) { visit(ranks, slots, layers, gpus_per_rank, findings); }
};

// `facts` is by world rank, and not empty. The plan can be run unless a finding is an error.
Plan make_plan(const std::vector<RankFacts>& facts, const Request& request);

// A line for each rank, each ending in a newline. A long table keeps its head and tail.
std::string placement_table(const Plan& plan);

}  // namespace hpsweep::slurm
