#pragma once

#include <fmt/format.h>

#include <atomic>
#include <set>

#include "core/comm/trial_communicator.hpp"
#include "launcher/system/messages.hpp"
#include "slurm/plan.hpp"

namespace hpsweep {

// A rank's place in the job.
struct Placement {
  slurm::RankPlan self;
  std::vector<slurm::RankPlan> slot;  // The leader first. Empty for an idle rank.
  std::string coordinator_node;
  bool watches_coordinator = false;

  void fields(auto& visit) { visit(self, slot, coordinator_node, watches_coordinator); }
};

// "rank 3 on n2", or "ranks 0-7 on n1, n2".
inline std::string ranks_and_nodes(const std::vector<slurm::RankPlan>& plans) {
  std::vector<int> ranks;
  std::set<std::string_view> nodes;
  for (const slurm::RankPlan& plan : plans) {
    ranks.push_back(plan.rank);
    nodes.insert(plan.node);
  }
  constexpr std::size_t most_named = 4;
  std::vector<std::string> names(nodes.begin(), nodes.end());
  names.resize(std::min(nodes.size(), most_named));
  return fmt::format(
      "{} on {}{}", ranks_text(ranks), join(names),
      nodes.size() > most_named ? fmt::format(" and {} more", nodes.size() - most_named) : "");
}

inline std::string ranks_and_nodes(const slurm::Plan& plan, const std::vector<int>& ranks) {
  std::vector<slurm::RankPlan> plans;
  plans.reserve(ranks.size());
  for (const int rank : ranks) plans.push_back(plan.ranks[rank]);
  return ranks_and_nodes(plans);
}

// What the worker thread and the monitor of one rank tell each other.
struct Activity {
  // From the worker.
  std::atomic<RunId> run_id = 0;    // 0 between trials.
  std::atomic<TrialId> trial = -1;  // The latest.
  std::atomic<int> epoch = 0;
  std::atomic<const char*> doing = "";
  std::atomic<std::uint64_t> heartbeats = 0;
  std::atomic<int> busy_task = 0;     // The thread or process that computes.
  std::atomic<bool> working = false;  // Whether there is a worker thread.

  // From the monitor.
  std::atomic<RunId> cancelled = 0;
  std::atomic<bool> winding_down = false, leaving = false;
};

// What a rank has to train with.
struct RankContext {
  World& world;
  const Config& config;
  const Placement& placement;
  TrialCommunicator& comm;
  Activity activity;

  // "rank 3 on n2", and its rank in the trial where that differs.
  [[nodiscard]] std::string name() const {
    const bool differs = comm.size() > 1 && comm.rank() != world.rank();
    return fmt::format("rank {} on {}{}", world.rank(), placement.self.node,
                       differs ? fmt::format(" (the trial's rank {})", comm.rank()) : "");
  }
};

}  // namespace hpsweep
