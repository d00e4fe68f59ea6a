#include "sweep/history/change_log.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"
#include "sweep/config/config.hpp"

namespace hpsweep {

void ChangeLog::on(const Launched& record) {
  if (!accepted_config_) accepted_config_ = record.config;
  std::erase_if(curtailments_, [](const Curtailed& it) { return !it.error.empty(); });
}

void ChangeLog::on(const Changed& record, const Launched& latest, Trials& trials) {
  for (TrialId id = 0; id < trials.size(); ++id) {
    TrialRecord& trial = trials.edit(id);
    trial.inherited = true;
    if (record.epochs_before && trial.verdict == Verdict::complete &&
        trial.judged_epoch >= record.epochs_before)
      trial.short_of_epochs = true;
  }
  for (const TrialId id : record.at_old_limit) trials.edit(id).short_of_epochs = true;
  for (const TrialId id : record.going_on) trials.edit(id).short_of_epochs = false;
  accepted_config_ = latest.config;
  unlisted_ = std::clamp<std::int64_t>(record.unlisted, -added_trials_, trials.size());
  has_changed_ = true;
}

void ChangeLog::on(const Added& record) {
  if (record.trials < 1 || record.trials > most_trials) fail("it adds {} trials", record.trials);
  requests_.insert(record.request);
  added_trials_ += record.trials;
  if (record.point) queued_points_.push_back(*record.point);
}

void ChangeLog::on(const Asked& record, TrialRecord& trial) {
  if (!is_sound(record.distribution)) fail("it asks for a value of an empty range");
  if (!trial.proposed) trial.proposed = std::exchange(trial.params, {});
  set_named(trial.params, record.name, record.value);
  asked_.ask(record.name, record.distribution, trial.code);
}

void ChangeLog::on(const Supplied& record, TrialRecord& trial) {
  for (const auto& [name, value] : record.params) set_named(trial.params, name, value);
}

void ChangeLog::on(const Ended& record, const TrialRecord& trial) {
  if (!trial.ended())
    std::erase_if(curtailments_,
                  [&](const Curtailed& it) { return it.trial == trial.id && !it.error.empty(); });
  // A trial that failed, or was pruned before any report, may not have asked for all parameters.
  if (trial.proposed && trial.ended() && record.error.empty() && !trial.rows.empty())
    asked_.learn(trial.params);
}

void ChangeLog::set_origin(Trials& trials) {
  TrialRecord& trial = trials.edit(trials.size() - 1);
  if (trial.earlier_repeat >= 0) {
    trial.added = trials[trial.earlier_repeat].added;
    trial.inherited = trials[trial.earlier_repeat].inherited;
  } else if (!queued_points_.empty()) {
    trial.added = true;
    queued_points_.pop_front();
  }
}

}  // namespace hpsweep
