#pragma once

#include "sweep/config/config.hpp"
#include "sweep/config/section.hpp"
#include "sweep/records.hpp"

namespace hpsweep {

// Decides which trials train on. Judging is apart from learning, so that a resume rebuilds a
// scheduler by observe() alone and keeps the verdicts that the journal holds. Losses come from
// Objective::loss. This base class is fifo: it lets every trial run to its end.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  [[nodiscard]] virtual Verdict judge(TrialId /*trial*/, int /*epoch*/, double /*loss*/) const {
    return Verdict::proceed;
  }

  // Once for each of a trial's epochs that has the metric, in order, after its judge().
  virtual void observe(TrialId /*trial*/, int /*epoch*/, double /*loss*/) {}
};

// Reads [scheduler], and sets config.scheduler and config.make_scheduler.
void configure_scheduler(Section& section, Config& config);

}  // namespace hpsweep
