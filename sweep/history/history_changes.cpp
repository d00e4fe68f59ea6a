#include <algorithm>

#include "core/base/error.hpp"
#include "sweep/history/history.hpp"

// The records by which a sweep changes after its start.
namespace hpsweep {
namespace {

void set_param(Params& params, const std::string& name, const Value& value) {
  if (Value* earlier = find_named(params, name)) {
    *earlier = value;
  } else {
    params.push_back({name, value});
  }
}

}  // namespace

Params TrialRecord::offered() const {
  if (!proposed) return params;
  Params all = *proposed;
  for (const auto& [name, value] : params) set_param(all, name, value);
  return all;
}

void History::on(const Changed& record) {
  if (!last_launch_) fail("it changes a sweep that was never launched");
  for (const TrialId id : record.going_on) {
    TrialRecord& trial = edit(id);
    set_state(trial, TrialState::paused);
    trial.verdict = Verdict::proceed;
  }
  for (TrialId id = 0; id < size(); ++id) {
    TrialRecord& trial = edit(id);
    trial.inherited = true;
    if (record.epochs_before && trial.verdict == Verdict::complete &&
        trial.judged_epoch >= record.epochs_before)
      trial.short_of_epochs = true;
  }
  for (const TrialId id : record.going_on) edit(id).short_of_epochs = false;
  accepted_config_ = last_launch_->config;
  unlisted_ = std::clamp<std::int64_t>(record.unlisted, -added_trials_, size());
  has_changed_ = true;
}

void History::on(const Added& record) {
  if (record.trials < 1 || record.trials > most_trials) fail("it adds {} trials", record.trials);
  requests_.insert(record.request);
  added_trials_ += record.trials;
  if (record.point) queued_points_.push_back(*record.point);
}

void History::on(const Asked& record) {
  if (!is_sound(record.distribution)) fail("it asks for a value of an empty range");
  TrialRecord& trial = edit(record.trial);
  if (!trial.proposed) trial.proposed = std::exchange(trial.params, {});
  set_param(trial.params, record.name, record.value);
  asked_.ask(record.name, record.distribution, trial.code);
}

void History::on(const Supplied& record) {
  TrialRecord& trial = edit(record.trial);
  for (const auto& [name, value] : record.params) set_param(trial.params, name, value);
}

void History::set_origin(TrialRecord& trial) {
  if (trial.earlier_repeat >= 0) {
    trial.added = trials_[trial.earlier_repeat]->added;
    trial.inherited = trials_[trial.earlier_repeat]->inherited;
  } else if (!queued_points_.empty()) {
    trial.added = true;
    queued_points_.pop_front();
  }
}

}  // namespace hpsweep
