#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <numeric>

#include "slurm/plan.hpp"

namespace hpsweep::slurm {

inline Topology synthetic(const char* description) {
  setenv("HWLOC_SYNTHETIC", description, 1);
  Topology topology = read_topology();
  unsetenv("HWLOC_SYNTHETIC");
  return topology;
}

// What the ranks of `srun` would observe on whole nodes of two sockets.
struct Cluster {
  const char* machine = "pack:2 numa:1 core:8 pu:2";
  int nodes = 1, ranks_per_node = 4;
  int gpus = 4;       // Half on each socket.
  int cpus_each = 0;  // 0: every rank may run anywhere.
  Environment extra;

  [[nodiscard]] std::vector<RankFacts> facts() const {
    const Topology topology = synthetic(machine);
    std::vector<RankFacts> all;
    for (int rank = 0; rank < nodes * ranks_per_node; ++rank) {
      const std::string node = fmt::format("n{}", rank / ranks_per_node);
      Environment environment = extra;
      environment.insert({{"SLURM_JOB_ID", "7"},
                          {"SLURM_JOB_NODELIST", fmt::format("n[0-{}]", nodes - 1)},
                          {"SLURMD_NODENAME", node},
                          {"SLURM_PROCID", std::to_string(rank)},
                          {"SLURM_STEP_NUM_TASKS", std::to_string(nodes * ranks_per_node)},
                          {"SLURM_CPUS_ON_NODE", std::to_string(topology.cpus.size())},
                          {"SLURM_GPUS_ON_NODE", std::to_string(gpus)}});
      std::vector<int> mask(cpus_each > 0 ? cpus_each : topology.cpus.size());
      std::iota(mask.begin(), mask.end(), rank % ranks_per_node * cpus_each);
      all.push_back(describe_rank(node, environment, topology, mask));
      for (int gpu = 0; gpu < gpus; ++gpu) {
        const int socket = 2 * gpu / gpus;
        all.back().gpus.devices.push_back({fmt::format("GPU-{}-{:032}", node, gpu),
                                           fmt::format("0000:{:02x}:00.0", gpu),
                                           {socket, socket}});
      }
    }
    return all;
  }
};

}  // namespace hpsweep::slurm
