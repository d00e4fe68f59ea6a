#include <algorithm>

#include "sweep/study/study.hpp"

// The verdict on each report of a running trial, and its checkpoints.
namespace hpsweep {
namespace {

bool any_met(const std::vector<Threshold>& rules, const Metrics& metrics) {
  return std::ranges::any_of(rules, [&](const Threshold& rule) { return rule.met_by(metrics); });
}

}  // namespace

void Study::check_goal(TrialId trial, const Metrics& metrics) {
  if (!goal_met_by_ && any_met(config_.sweep_rules, metrics)) goal_met_by_ = trial;
}

Verdict Study::judge(const TrialRecord& trial, const EpochReport& report) const {
  if (trial.told_to_end()) {
    return report.epoch >= trial.judged_epoch ? trial.verdict : Verdict::proceed;
  }
  if (report.last) return Verdict::complete;
  if (goal_met_by_) return Verdict::stop;
  // It was cut off before its checkpoint, or could not save in time.
  if (trial.verdict == Verdict::pause && report.epoch >= trial.judged_epoch) return Verdict::pause;
  if (report.epoch <= trial.judged_epoch) return Verdict::proceed;
  if (any_met(config_.trial_rules, report.metrics) ||
      any_met(config_.sweep_rules, report.metrics)) {
    return Verdict::stop;
  }
  if (!find_named(report.metrics, config_.objective.metric)) return Verdict::proceed;
  return scheduler_->judge(trial.id, report.epoch,
                           history_.ranking().losses_at_report(trial, report.metrics));
}

int Study::next_judged_epoch(TrialId trial) const {
  const bool has_rules = !config_.trial_rules.empty() || !config_.sweep_rules.empty();
  if (has_rules || history_[trial].verdict != Verdict::proceed) return 0;
  return scheduler_->next_judged_epoch(trial);
}

bool Study::earns_checkpoint(const TrialRecord& trial) const {
  const bool ending = trial.told_to_end() && trial.epochs() >= trial.judged_epoch;
  // Its score may yet come, from the code after its loop.
  if (ending && !trial.score && !trial.rows.empty())
    return config_.keep > 0 && !trial.scored_checkpoint();
  return (ending || config_.objective.best_epoch) && trial.score_epoch == trial.epochs() &&
         !trial.scored_checkpoint() && retention_.would_keep(trial);
}

bool Study::others_have_trained_less(const TrialRecord& trial) const {
  const auto parked = scheduler_->promotion(false);
  return new_trials_remain() || !waiting_.empty() ||
         (parked && history_[*parked].epochs() < trial.epochs());
}

Scheduler::Advice Study::follow_advice(TrialId trial) {
  Scheduler::Advice advice = scheduler_->advise(history_, trial);
  if (advice.copy || (advice.yield && others_have_trained_less(history_[trial]))) {
    emit(Concluded{trial, history_[trial].epochs(), Verdict::pause});
  }
  if (advice.copy) {
    emit(*advice.copy);
    release_unneeded(trial);
  }
  return advice;
}

Decision Study::report(TrialId trial, const EpochReport& report, TimeLeft left, double now,
                       const std::optional<Checkpoint>& own) {
  Run& run = runs_.at(trial);
  const bool is_new_epoch = report.epoch > history_[trial].judged_epoch &&
                            find_named(report.metrics, config_.objective.metric);
  // It reports again before it has paused, so the copy has to take the place of these newer
  // weights.
  const bool overtakes_copy =
      history_[trial].copy_awaits() && report.epoch > history_[trial].judged_epoch;
  if (overtakes_copy) {
    release(trial, history_[trial].checkpoints.back().file);
    emit(Concluded{trial, history_[trial].judged_epoch, Verdict::pause});
  }
  Verdict verdict = judge(history_[trial], report);
  if (history_[trial].asked_to_stop && verdict != Verdict::complete) verdict = Verdict::stop;
  emit(Reported{trial, now, report.epoch, report.seconds, verdict, report.metrics});

  const bool ends = verdict == Verdict::stop || verdict == Verdict::complete;
  if (ends && (!history_[trial].told_to_end() || history_[trial].judged_epoch != report.epoch)) {
    emit(Concluded{trial, report.epoch, verdict});
  }
  if (!std::exchange(run.reported, true)) note_working_slot(run.slot, trial);

  Scheduler::Advice advice;
  if (is_new_epoch && (verdict == Verdict::proceed || (overtakes_copy && !ends)) &&
      report.can_checkpoint) {
    advice = follow_advice(trial);
    verdict = history_[trial].verdict;
  }
  if (left == TimeLeft::no_epoch && !ends) verdict = Verdict::pause;
  if (own) saved(trial, *own, now);
  return {verdict, plan_checkpoints(config_, {.epoch = report.epoch,
                                              .verdict = verdict,
                                              .time_left = left,
                                              .unsaved_seconds = now - run.saved_at,
                                              .can_save = report.can_checkpoint && !own,
                                              .earns_keeping = earns_checkpoint(history_[trial]),
                                              .may_be_copied = advice.checkpoint,
                                              .will_be_replaced = advice.copy.has_value()})};
}

void Study::ask_to_stop(TrialId trial) {
  if (!history_[trial].asked_to_stop) emit(Stopping{trial});
}

void Study::note_working_slot(int slot, TrialId trial) {
  const auto broken = health_.worked(slot, trial);
  if (!broken) return;
  slot_warnings_.push_back({broken->slot, true});
  for (const TrialId victim : broken->victims) reopen(victim);
}

void Study::amend(TrialId trial, int epoch, Metrics metrics) {
  const Row* row = history_[trial].row(epoch);
  if (!row) return;
  // The value that was judged stands, unless an Optuna objective returns another.
  if (history_.objective_in(*row) && !config_.objective.returned) {
    std::erase_if(metrics,
                  [&](const auto& metric) { return metric.first == config_.objective.metric; });
  }
  if (any_met(config_.trial_rules, metrics)) ask_to_stop(trial);
  if (!metrics.empty()) emit(Amended{trial, epoch, std::move(metrics)});
}

Decision Study::conclude(TrialId trial, bool can_checkpoint) {
  // It ends with its own weights, and not with a copy that was waiting for it.
  if (history_[trial].copy_awaits()) release(trial, history_[trial].checkpoints.back().file);
  if (!history_[trial].told_to_end() || history_[trial].judged_epoch != history_[trial].epochs()) {
    emit(Concluded{trial, history_[trial].epochs(), Verdict::complete});
  }
  const TrialRecord& record = history_[trial];
  return {record.verdict, plan_checkpoints(config_, {.epoch = record.epochs(),
                                                     .verdict = record.verdict,
                                                     .can_save = can_checkpoint,
                                                     .earns_keeping = earns_checkpoint(record)})};
}

void Study::saved(TrialId trial, const Checkpoint& checkpoint, double now) {
  runs_.at(trial).saved_at = now;
  emit(Saved{trial, checkpoint});
  release_unneeded(trial);
}

}  // namespace hpsweep
