#include <utility>

#include "sweep/history/history.hpp"

// What the coming and going of jobs does to their trials.
namespace hpsweep {

void History::pause_running() {
  while (!running_.empty()) set_state(edit(*running_.begin()), TrialState::paused);
}

// With no other job there, checkpoints that the journal lacks are deleted, so no run can go on.
void History::give_up_cut_off_runs() {
  for (const TrialId id : std::exchange(cut_off_, {})) edit(id).cut_off = false;
}

void History::on(const Launched& record) {
  give_up_cut_off_runs();
  pause_running();
  jobs_.on(record);
  findings_.clear();
  if (!last_launch_) accepted_config_ = record.config;
  last_launch_ = record;
  stopping_.reset();
  closed_.reset();
}

void History::on(const Led& record) {
  jobs_.on(record);
  closed_.reset();
}

void History::on(const Left& record) {
  const JobRecord* job = jobs_.find(record.name);
  jobs_.on(record);
  for (const TrialId id : std::set(running_)) {
    if (!job->has_slot(trials_[id]->slot)) continue;
    set_state(edit(id), TrialState::paused);
    edit(id).cut_off = true;
    cut_off_.push_back(id);
  }
}

void History::on(const Adopted& record) {
  TrialRecord& trial = edit(record.trial);
  set_state(trial, TrialState::running);
  trial.slot = record.slot;
  trial.job = jobs_.with_slot(record.slot);
  trial.seconds = trial.seconds_before_run + record.seconds;
  trial.last_seen = record.time;
}

void History::on(const Stopping& record) {
  if (record.trial) {
    edit(*record.trial).asked_to_stop = true;
  } else {
    stopping_ = record;
    jobs_.on(record);
  }
}

void History::on(const Closed& record) {
  give_up_cut_off_runs();
  jobs_.on(record);
  closed_ = record;
}

}  // namespace hpsweep
