#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/gpus_per_rank.hpp"
#include "slurm/plan.hpp"

// The working state of make_plan, and its steps. All steps but form_slots look at a single node.
namespace hpsweep::slurm {

struct Rank {
  const RankFacts* facts = nullptr;
  RankPlan* plan = nullptr;
  Allocation allocation;
  bool works = false;  // Whether it is in a slot.
  int cpu_share = 1;   // The hardware threads that fall to it, once it is placed.

  [[nodiscard]] const std::vector<Gpu>& visible() const { return facts->gpus.devices; }
  // The first of the GPUs that it was given, or null.
  [[nodiscard]] const Gpu* gpu() const {
    return plan->gpus.empty() ? nullptr : &visible()[plan->gpus.front()];
  }
};

// Ranks that may run on the same CPUs.
struct MaskGroup {
  std::vector<Cpu> cpus;
  std::vector<Rank*> ranks;
  bool moved = false;  // Their own mask reached outside the allocation, and this one is inside.
};

struct Node {
  std::string name;
  std::vector<Rank*> ranks;
  std::vector<MaskGroup> groups;
  int granted_cpus = 0;       // The job's, which may be more than the step's; 0 if unknown.
  int job_cpus_per_task = 0;  // Where srun's may be less; otherwise 0.
  bool outside = false;       // The ranks may run on CPUs that are not the job's.

  [[nodiscard]] const Allocation& allocation() const { return ranks.front()->allocation; }
  [[nodiscard]] std::vector<Rank*> workers() const;
  [[nodiscard]] std::vector<Cpu> cpus() const;  // Of all its groups.
  [[nodiscard]] int count_visible_gpus() const;
};

// "ranks 0-3 on n1"
std::string ranks_on(const Node& node, const std::vector<Rank*>& ranks);

// 1 for a share of a GPU.
int gpus_each_rank_sees(double gpus_per_rank);
std::int64_t gpus_for(std::int64_t ranks, std::int64_t ranks_per_trial, double gpus_per_rank);
// At least one.
std::int64_t ranks_fitting(std::int64_t gpus, double gpus_per_rank);

// cpu_placement.cpp
void group_by_mask(Node& node, bool bind);
void assign_cpus(Node& node, bool bind);

// gpu_placement.cpp
void assign_gpus(Node& node, double gpus_per_rank);
// The node's workers in an order in which neighbours are on different GPUs that lie close together.
std::vector<Rank*> interleave_by_gpu(const Node& node);

// slots.cpp. Decides which ranks work, gives them their GPUs, and sets the plan's slots and layers.
void form_slots(std::vector<Node>& nodes, const std::vector<int>& sizes, Plan& plan);

// cpu_checks.cpp and gpu_checks.cpp. Each gives a code at most once.
std::vector<Finding> check_cpus(const Node& node);
std::vector<Finding> check_gpus(const Node& node, double gpus_per_rank);

// The variable's number of threads at the outermost level, as in OMP_NUM_THREADS=4,2.
std::optional<int> threads_in(const Rank& rank, const std::string& variable);

}  // namespace hpsweep::slurm
