#include "sweep/study/study.hpp"

// What becomes of running trials when jobs leave, and when the lead passes from one to another.
namespace hpsweep {

void Study::take_over(const Led& led) {
  const std::string former = history_.jobs().leader();
  emit(led);
  if (history_.jobs().find(former)) emit(Left{led.time, former, "dead"});
  for (const TrialId trial : history_.running())
    runs_[trial] = {history_[trial].slot, led.time, history_[trial].has_reported};
  accept_changes();
  resume(led.time);
}

void Study::leave(const Left& left) {
  const JobRecord job = *history_.jobs().find(left.name);
  std::vector<TrialId> trials;
  for (const TrialId trial : history_.running()) {
    if (job.has_slot(history_[trial].slot)) trials.push_back(trial);
  }
  // A job that fell silent trained until nobody knows when, so its trials' clocks stand still.
  const bool fell_silent = left.state == "dead";
  if (fell_silent) emit(left);
  for (const TrialId trial : trials) {
    runs_.erase(trial);
    fell_silent ? await_slot(trial) : paused(trial, left.time);
  }
  if (!fell_silent) emit(left);

  for (int slot = job.joined.first_slot; job.has_slot(slot); ++slot) {
    health_.forget(slot);
    // That trials have failed on some slot still counts.
    if (const auto failure = failed_at_.extract(slot)) failed_at_[-1] = failure.mapped();
  }
}

void Study::retry(const std::vector<TrialId>& trials) {
  for (const TrialId trial : trials) reopen(trial);
}

bool Study::can_adopt(const std::string& job, TrialId trial, int run) const {
  if (trial < 0 || trial >= history_.size()) return false;
  const TrialRecord& record = history_[trial];
  if (record.runs != run || record.job < 0 || history_.jobs().all()[record.job].joined.name != job)
    return false;
  // One that the scheduler had paused may have given up its copy when it was cut off.
  return record.state == TrialState::running ||
         (record.cut_off && record.verdict != Verdict::pause);
}

void Study::adopt(const Adopted& run, double saved_at) {
  waiting_.erase(run.trial);
  runs_[run.trial] = {run.slot, saved_at, history_[run.trial].has_reported};
  emit(run);
}

}  // namespace hpsweep
