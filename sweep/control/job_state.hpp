#pragma once

#include <list>

#include "sweep/control/deadline.hpp"
#include "sweep/control/events.hpp"
#include "sweep/control/gpu_watch.hpp"
#include "sweep/control/slot.hpp"
#include "sweep/control/starvation_watch.hpp"

namespace hpsweep {

// What the coordinator knows of one job. Its slots point at it, so it never moves.
struct JobState {
  JobState(const Offer& offer, int first_slot, std::shared_ptr<const Config> own_config,
           const History& history, Time now)
      : name(offer.job.name),
        label(job_label(offer.job)),
        joins(offer.joins),
        config(std::move(own_config)),
        watchdog(config->trial),
        gpu_watch(*config, history),
        starvation(*config, offer.findings),
        deadline(std::nullopt, 0),
        slot_of_rank(offer.ranks.size(), nullptr),
        clock(offer.batch.clock),
        heard_at(now.awake) {
    if (const auto left = offer.batch.seconds_left)
      deadline = Deadline(now.wall + *left, now.wall + *left - offer.seconds_given);
    for (const RankLocation& rank : offer.ranks) {
      const bool is_known = rank.rank < std::ssize(offer.silent_seconds);
      watchdog.add_rank(rank, clock - (is_known ? offer.silent_seconds[rank.rank] : 0));
    }
    slots.reserve(offer.slots.size());
    for (const std::vector<int>& ranks : offer.slots) {
      Slot& slot = slots.emplace_back(*this, first_slot++, ranks);
      for (const int rank : ranks) slot_of_rank.at(rank) = &slot;
    }
  }
  JobState(const JobState&) = delete;
  JobState& operator=(const JobState&) = delete;

  std::string name, label;
  bool joins;                            // It was started with --join.
  std::shared_ptr<const Config> config;  // Its ranks and GPUs for a trial may be its own.
  Watchdog watchdog;
  GpuWatch gpu_watch;
  StarvationWatch starvation;
  Deadline deadline;

  std::vector<Slot> slots;
  std::vector<Slot*> slot_of_rank;  // Null for an idle rank.
  std::list<Slot*> idle;            // The longest idle first.
  int training = 0;

  // The job's own awake clock, as of its latest word. Its ranks are timed by that, so a slow file
  // system does not make them look frozen.
  double clock;
  double heard_at;
  double run_began_at = 0;           // The latest.
  std::optional<double> idle_since;  // With nothing left to do.

  bool out_of_time = false, has_left = false;
  std::optional<Closing> winding_down;
};

}  // namespace hpsweep
