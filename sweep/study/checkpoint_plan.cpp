#include "sweep/study/checkpoint_plan.hpp"

#include <algorithm>

namespace hpsweep {

CheckpointPlan plan_checkpoints(const Config& config, const CheckpointFacts& facts) {
  // Without this, `interval = 0` would have code that asks after each batch save after each batch.
  constexpr double least_seconds_within_epoch = 60;

  const bool ends = ends_trial(facts.verdict);
  const bool pauses = facts.verdict == Verdict::pause;
  const bool interval_passed = facts.unsaved_seconds >= config.checkpoint_interval;
  const bool to_go_on_from =
      !ends && !facts.will_be_replaced && (pauses || facts.may_be_copied || interval_passed);

  // Code that saves by itself does so before the verdict, so it saves whenever one could need that.
  const bool verdict_may_need_it = facts.next_may_be_last || config.scheduler.pauses_trials ||
                                   config.objective.best_epoch ||
                                   facts.time_left != TimeLeft::plenty;
  const bool now = facts.can_save && (to_go_on_from || facts.earns_keeping);
  return {.now = now,
          .next_epoch = now || interval_passed || verdict_may_need_it,
          .within_seconds = std::max(config.checkpoint_interval, least_seconds_within_epoch)};
}

}  // namespace hpsweep
