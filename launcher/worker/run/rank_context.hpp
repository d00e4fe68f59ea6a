#pragma once

#include <fmt/format.h>

#include <atomic>

#include <algorithm>
#include <list>
#include "core/base/text.hpp"
#include "core/comm/trial_communicator.hpp"
#include "launcher/code/file_watch.hpp"
#include "launcher/system/channels.hpp"
#include "slurm/plan.hpp"
#include "sweep/config/config.hpp"
#include "sweep/config/secrets.hpp"
#include "sweep/protocol/ranks.hpp"
#include "sweep/run/peers.hpp"

namespace hpsweep {

// One of a rank's slots.
struct SlotPlan {
  int index = 0, layer = 0;              // As in slurm::Plan.
  std::vector<slurm::RankPlan> members;  // The trial's rank 0 first.

  void fields(auto& visit) { visit(index, layer, members); }
};

// A rank's place in the job.
struct Placement {
  slurm::RankPlan self;
  std::vector<SlotPlan> slots;  // By layer. Empty for an idle rank.
  int layers = 1;               // Of the whole job.
  std::string coordinator_node;
  bool watches_coordinator = false;
  std::string job;        // Keeps its files apart from those of the sweep's other jobs.
  int ranks_on_node = 1;  // Of all slots.

  void fields(auto& visit) {
    visit(self, slots, layers, coordinator_node, watches_coordinator, job, ranks_on_node);
  }
};

// What a rank has in one of its slots.
struct Seat {
  // Collective over the whole job. An idle rank has one seat, whose slot has no members.
  Seat(SlotPlan plan, int world_rank)
      : slot(std::move(plan)),
        comm(slot.members.empty() ? std::nullopt : std::optional(slot.index),
             static_cast<int>(std::ranges::find(slot.members, world_rank, &slurm::RankPlan::rank) -
                              slot.members.begin())) {}

  SlotPlan slot;
  TrialCommunicator comm;
  SilentPeers silent_peers;  // Only the worker thread uses it.
};

// What the worker thread and the monitor of one rank tell each other.
struct Activity {
  // From the worker.
  std::atomic<RunId> run_id = 0;    // 0 between trials.
  std::atomic<TrialId> trial = -1;  // The latest.
  std::atomic<int> epoch = 0;
  std::atomic<double> gpu_share = 1;
  std::atomic<const char*> doing = "";
  std::atomic<std::uint64_t> heartbeats = 0;
  std::atomic<int> busy_task = 0;     // The thread or process that computes.
  std::atomic<int> keeper = 0;        // Of a Python or command trial's processes.
  std::atomic<bool> working = false;  // Whether there is a worker thread.

  // From the monitor.
  std::atomic<RunId> cancelled = 0;
  std::atomic<RunId> awaits_replies = 0;  // The run that is to skip no further reply.
  std::atomic<bool> winding_down = false, leaving = false;
};

// What a rank has to train with.
struct RankContext {
  World& world;
  const Config& config;
  const Placement& placement;
  std::list<Seat>& seats;
  std::atomic<Seat*> seat = &seats.front();  // That of the latest run.
  Activity activity;
  Secrets secrets{config.trial.entry, environment_variable};
  FileWatch files{config};  // Only the worker thread uses it.

  [[nodiscard]] TrialCommunicator& comm() const { return seat.load()->comm; }
  [[nodiscard]] const std::vector<slurm::RankPlan>& slot() const {
    return seat.load()->slot.members;
  }
  [[nodiscard]] Seat& seat_in(int slot) const {
    return *std::ranges::find(seats, slot, [](const Seat& it) { return it.slot.index; });
  }
  // "rank 3 on n2", and its rank in the trial where that differs.
  [[nodiscard]] std::string name() const {
    const bool differs = (seats.size() == 1 || activity.run_id != 0) && comm().size() > 1 &&
                         comm().rank() != world.rank();
    return fmt::format("rank {} on {}{}", world.rank(), placement.self.node,
                       differs ? fmt::format(" (the trial's rank {})", comm().rank()) : "");
  }
};

}  // namespace hpsweep
