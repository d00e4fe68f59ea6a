#include "tests/sweep/simulator/auditor.hpp"

#include <algorithm>
#include <cmath>

#include "sweep/policy/search/earlier.hpp"
#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {

Auditor::Auditor(const Config& config, const Config& ungrouped, const Disk& disk,
                 Mischief& mischief, Tally& tally)
    : config_(&config),
      ungrouped_(&ungrouped),
      disk_(&disk),
      mischief_(&mischief),
      tally_(&tally),
      accepted_epochs_(config.epochs) {
  make_scheduler();
}

void Auditor::see(const Record& record) {
  std::visit([this](const auto& held) { on(held); }, record);
}

// Otherwise this scheduler is never resumed, so it shows whether the study's was rebuilt as it had
// been. A forecast depends on when the search service answers, so it cannot be made a second time.
void Auditor::make_scheduler() {
  schedulers_.clear();
  for (const auto& [trial, epoch, losses] : observations_)
    scheduler_of(trial).observe(trial, {epoch, losses});
}

Scheduler& Auditor::scheduler_of(TrialId trial) {
  std::shared_ptr<Scheduler>& scheduler = schedulers_[trials_.at(trial).group];
  if (!scheduler)
    scheduler =
        config_->scheduler.forecasts ? std::make_unique<Scheduler>() : ungrouped_->make_scheduler();
  return *scheduler;
}

void Auditor::note_edit(const Config& before) {
  make_scheduler();
  if (config_->epochs == before.epochs && config_->keep <= before.keep) return;
  for (Account& trial : trials_) trial.predates_edit = true;
}

void Auditor::check_start(TrialId trial, int run, int position, const State& state) const {
  const Origin& due = trials_.at(trial).starts.at(run - 1);
  require(state.origin == due, "a rank began from other weights than its trial's latest", trial);
  if (due == Origin{}) return;
  require(state.position == position, "a rank resumed from another rank's part", trial);
  if (position > 0) tally_->count(Incident::peer_restored);
  if (due.trial != trial) tally_->count(Incident::copy_restored);
}

std::set<std::string> Auditor::jobs() const {
  std::set<std::string> names;
  for (const auto& [slot, name] : jobs_) names.insert(name);
  return names;
}

std::int64_t Auditor::trial_budget() const {
  return (config_->trials + extra_configurations_) * config_->repeats;
}

bool Auditor::work_waits(const std::vector<int>& sizes) const {
  // Under PBT a parked trial waits only for a slot.
  const bool any_waits = std::ranges::any_of(waiting_, [&](TrialId id) {
    return trials_[id].fits(sizes) &&
           (!trials_[id].parked() || (config_->scheduler.changes_params && !goal_met_));
  });
  const bool may_end_early = config_->budget || config_->patience;
  return any_waits || (!goal_met_ && !may_end_early && std::ssize(trials_) < trial_budget());
}

void Auditor::set_state(TrialId id, TrialState state) {
  trials_.at(id).state = state;
  waiting_.erase(id);
  if (state == TrialState::paused) waiting_.insert(id);
}

void Auditor::on(const Launched& /*record*/) {
  mischief_->may_lose_epochs = false;
  jobs_.clear();
  for (TrialId id = 0; id < std::ssize(trials_); ++id) {
    if (!trials_[id].ended()) set_state(id, TrialState::paused);
  }
}

void Auditor::on(const Stopping& record) {
  if (config_->budget && record.trial) trials_.at(*record.trial).is_told_to_stop = true;
}

void Auditor::on(const Closed& record) {
  if (record.reason == Interruption::budget) tally_->count(Incident::budget_spent);
  if (record.reason == Interruption::patience) tally_->count(Incident::patience_lost);
  if (record.reason == Interruption::ranks) {
    const std::vector<int>& sizes = sizes_.at(jobs_.begin()->second);
    require(!work_waits(sizes) || !knows_sizes(),
            "a job left for lack of trials of its size, and there was one");
    awaited_size_.reset();
    for (const TrialId id : waiting_) {
      if (!trials_[id].fits(sizes) && (!awaited_size_ || !trials_[id].parked()))
        awaited_size_ = trials_[id].needed_size();
    }
    require(awaited_size_ || !knows_sizes(),
            "a job asked for another size, and no trial needs one");
    tally_->count(Incident::waited_for_size);
  }
  jobs_.clear();
}

void Auditor::on(const Joined& record) {
  sizes_[record.name] = record.sizes;
  for (int slot = record.first_slot; slot < record.first_slot + record.slots; ++slot)
    require(jobs_.emplace(slot, record.name).second, "two jobs have one slot", slot);
}

void Auditor::on(const Left& record) {
  if (record.state == JobEnd::dead) tally_->count(Incident::job_given_up);
  std::erase_if(jobs_, [&](const auto& slot) { return slot.second == record.name; });
  for (TrialId id = 0; id < std::ssize(trials_); ++id) {
    if (trials_[id].state != TrialState::running || trials_[id].job != record.name) continue;
    require(record.state == JobEnd::dead, "a job left with a trial running", id);
    set_state(id, TrialState::paused);
  }
}

void Auditor::on(const Adopted& record) {
  const Account& trial = trials_.at(record.trial);
  require(!trial.ended() && trial.job == jobs_.at(record.slot), "adopted by another job",
          record.trial);
  set_state(record.trial, TrialState::running);
  tally_->count(Incident::run_adopted);
}

void Auditor::on(const Changed& record) {
  tally_->count(Incident::config_changed);
  for (TrialId id = 0; id < std::ssize(trials_); ++id) {
    Account& trial = trials_[id];
    const bool is_at_old_limit = trial.verdict() == Verdict::complete &&
                                 std::ssize(trial.epochs) == accepted_epochs_ &&
                                 config_->epochs > accepted_epochs_;
    const bool has_completed = trial.state == TrialState::completed;
    const bool goes_on = std::ranges::count(record.going_on, id) > 0;
    trial.is_at_old_limit = !goes_on && (trial.is_at_old_limit || is_at_old_limit);
    if (!goes_on) {
      require(!is_at_old_limit || !has_completed || trial.checkpoints.empty() || goal_met_ ||
                  config_->repeats > 1,
              "a trial with its weights was not given the new epochs", id);
      continue;
    }
    require(!trial.ended() || (has_completed && !trial.checkpoints.empty()),
            "a change brought back a trial that cannot go on", id);
    if (has_completed) tally_->count(Incident::finished_trial_went_on);
    trial.epochs.back().verdict = Verdict::proceed;
    set_state(id, TrialState::paused);
  }
  accepted_epochs_ = config_->epochs;
}

void Auditor::on(const Added& record) {
  require(requests_.insert(record.request).second, "a request was taken twice");
  extra_configurations_ += record.trials;
  if (record.point) added_points_.push_back(*record.point);
  tally_->count(record.point ? Incident::point_added : Incident::trials_added);
}

void Auditor::create(TrialId trial, const Params& params, bool is_repeat) {
  require(trial == std::ssize(trials_) && trial < trial_budget() && !goal_met_, "a trial too many",
          trial);
  if (!is_repeat && !added_points_.empty()) {
    for (const auto& [name, value] : added_points_.front())
      require(*find_named(params, name) == value, "an added point was passed over", trial);
    added_points_.pop_front();
  } else if (!is_repeat) {
    require(as_point_of(config_->space, params).has_value(), "a point is outside the space", trial);
  }
  const Value* given = find_named(params, "width");
  const int width = given ? static_cast<int>(as_number(*given).value()) : 0;
  trials_.push_back({.group = config_->groups.empty() ? 0 : width,
                     .size = config_->trial.sizing.ranks_formula ? width : 0,
                     .is_repeat = is_repeat});
  waiting_.insert(trial);
}

void Auditor::on(const Promoted& record) {
  require(trials_.at(record.trial).parked(), "promoted without a checkpoint", record.trial);
  trials_[record.trial].epochs.back().verdict = Verdict::proceed;
}

void Auditor::on(const Copied& record) {
  require(!trials_.at(record.donor).checkpoints.empty(), "a donor has no checkpoint", record.donor);
  Checkpoint checkpoint = trials_[record.donor].checkpoints.back();
  Account& trial = trials_.at(record.trial);
  const Account& donor = trials_[record.donor];
  require(donor.size > 0 || donor.fits({trial.ranks.back()}), "a copy does not fit", record.trial);
  require(donor.group == trial.group, "a copy is from another group", record.trial);
  std::erase_if(trial.checkpoints,
                [&](const Checkpoint& held) { return held.file == checkpoint.file; });
  checkpoint.epoch = static_cast<int>(trial.epochs.size());
  checkpoint.borrowed = any_copy_ = true;
  trial.checkpoints.push_back(checkpoint);
}

void Auditor::on(const Started& record) {
  Account& trial = trials_.at(record.trial);
  require(!trial.parked(), "went on without a promotion", record.trial);
  require(waiting_.contains(record.trial), "started while running or ended", record.trial);
  require(!trial.skipped, "a skipped trial was started again", record.trial);
  set_state(record.trial, TrialState::running);
  trial.starts.push_back(trial.checkpoints.empty() ? Origin{}
                                                   : origins_.at(trial.checkpoints.back().file));
  trial.job = jobs_.at(record.slot);
  require(std::ranges::count(sizes_.at(trial.job), record.ranks) > 0 &&
              (!knows_sizes() || trial.fits({record.ranks})),
          "started on another number of ranks than it needs", record.trial);
  if (trial.size > 0) trial.size = record.ranks;
  trial.ranks.push_back(record.ranks);
  trial.reported = 0;
}

void Auditor::on(const Enlarged& record) {
  Account& trial = trials_.at(record.trial);
  require(std::exchange(trial.gpu_share, record.gpu_share) < record.gpu_share,
          "a trial ran with less than its enlarged share", record.trial);
  tally_->count(Incident::share_enlarged);
}

void Auditor::check_credit(TrialId trial, const Metrics& metrics) const {
  const double* by = find_named(metrics, find_named(metrics, "by") ? "by" : "final_by");
  require(trials_.at(trial).state == TrialState::running && by &&
              *by == 1000.0 * trial + trials_[trial].runs(),
          "a report was credited to another run", trial);
}

void Auditor::on(const Reported& record) {
  check_credit(record.trial, record.metrics);
  Account& trial = trials_[record.trial];
  trial.rows = trial.reported = record.epoch;
  require(any_copy_ || *find_named(record.metrics, "age") == record.epoch,
          "an epoch was trained from the weights of another", record.trial);
  const bool any_verdict =
      goal_met_ || trial.is_told_to_stop || mischief_->stop_requests.contains(record.trial);
  for (const Threshold& rule : config_->sweep_rules) goal_met_ |= rule.met_by(record.metrics);
  if (record.epoch <= std::ssize(trial.epochs)) {
    Account::Epoch& epoch = trial.epochs[record.epoch - 1];
    require(any_verdict || record.verdict == epoch.verdict || epoch.verdict == Verdict::pause,
            "an epoch done again got another verdict", record.trial);
    epoch = {epoch.verdict, trial.runs(), record.metrics};
    return;
  }
  require(record.epoch == std::ssize(trial.epochs) + 1, "an epoch was left out", record.trial);
  const Losses losses =
      Ranking(config_->objective).losses(*find_named(record.metrics, "loss"), record.metrics);
  // When the last trial starts, a forecast may stop one that has gone on without a slow reply.
  const bool was_stopped = config_->scheduler.forecasts && trial.verdict() == Verdict::stop;
  const Verdict due = was_stopped                       ? Verdict::stop
                      : record.epoch == config_->epochs ? Verdict::complete
                      : goal_met_                       ? Verdict::stop
                      : trial.verdict() == Verdict::pause
                          ? Verdict::pause
                          : scheduler_of(record.trial).judge(record.trial, {record.epoch, losses});
  const bool is_by_forecast =
      config_->scheduler.forecasts && due == Verdict::proceed && record.verdict == Verdict::stop;
  if (is_by_forecast && !any_verdict) tally_->count(Incident::stopped_by_forecast);
  require(any_verdict || is_by_forecast || record.verdict == due,
          "a verdict that is not the scheduler's", record.trial);
  scheduler_of(record.trial).observe(record.trial, {record.epoch, losses});
  observations_.push_back({record.trial, record.epoch, losses});
  if (was_stopped) trial.epochs.back().verdict = Verdict::proceed;  // The stop has moved on.
  trial.epochs.push_back({record.verdict, trial.runs(), record.metrics});
}

void Auditor::on(const Concluded& record) {
  auto& epochs = trials_.at(record.trial).epochs;
  epochs.at(record.epoch - 1).verdict = record.verdict;
  // The budget may stop a trial that is training its lost epochs again.
  if (record.verdict == Verdict::stop) epochs.back().verdict = Verdict::stop;
}

void Auditor::on(const Saved& record) {
  Account& trial = trials_.at(record.trial);
  const std::string& file = record.checkpoint.file;
  const Origin origin{record.trial, trial.runs(), record.checkpoint.epoch};
  // A report that the last leader journalled and never answered comes again, with its checkpoint.
  // That one may be gone by now, and then has to be released again before any run needs it.
  const bool is_new = origins_.emplace(file, origin).second;
  for (int position = 0; is_new && position < trial.ranks.back(); ++position) {
    const State* part = disk_->find(file, position);
    require(part != nullptr, "a checkpoint counts before it is whole", record.trial);
    require(part->origin == origin, "a checkpoint has other weights than it says", record.trial);
  }
  auto& held = trial.checkpoints;
  std::erase_if(held, [&](const Checkpoint& it) { return it.file == file; });
  const bool copy_awaits = trial.parked() && held.back().borrowed;
  held.insert(held.end() - (copy_awaits ? 1 : 0), record.checkpoint);
  require(std::ranges::count(held, false, &Checkpoint::may_be_reread) <= 5, "checkpoints pile up",
          record.trial);
}

void Auditor::on(const Released& record) {
  on(Dropped{record.trial, record.file});
  for (std::size_t other = 0; any_copy_ && other < trials_.size(); ++other) {
    require(std::ranges::count(trials_[other].checkpoints, record.file, &Checkpoint::file) == 0,
            "removed a checkpoint that another trial needs", record.trial);
  }
}

void Auditor::on(const Dropped& record) {
  Account& trial = trials_.at(record.trial);
  require(std::ranges::count(trial.checkpoints, record.file, &Checkpoint::file) == 1,
          "released what it did not hold", record.trial);
  const bool is_latest = trial.checkpoints.back().file == record.file;
  const bool is_damaged = mischief_->damaged_files.contains(record.file);
  // It leaves its loop, or goes back for the weights of its best epoch.
  const bool declines_copy =
      (trial.state == TrialState::running || config_->objective.best_epoch) && trial.parked() &&
      trial.checkpoints.back().borrowed;
  const bool may_go_on = !trial.ended() || trial.state == TrialState::failed;
  const Checkpoint& dropped = *std::ranges::find(trial.checkpoints, record.file, &Checkpoint::file);
  const bool has_diverged =
      !dropped.borrowed &&
      std::isnan(*find_named(trial.epochs.at(dropped.epoch - 1).metrics, "loss"));
  const bool is_useless =
      trial.skipped || (is_latest && (declines_copy || is_damaged || has_diverged));
  require(!may_go_on || is_useless || !is_latest,
          "a trial that may run again lost its latest checkpoint", record.trial);
  require(!may_go_on || is_useless || !dropped.may_be_reread(),
          "a trial that may run again lost a file that its code may read", record.trial);
  if (is_latest && is_damaged && may_go_on) tally_->count(Incident::checkpoint_lost);
  if (is_latest && declines_copy && trial.state == TrialState::paused)
    tally_->count(Incident::copy_given_up);
  std::erase_if(trial.checkpoints,
                [&](const Checkpoint& held) { return held.file == record.file; });
}

void Auditor::on(const Skipped& record) {
  Account& trial = trials_.at(record.trial);
  if (!std::exchange(trial.skipped, true) && !trial.is_repeat) ++extra_configurations_;
  tally_->count(Incident::trial_skipped);
}

void Auditor::on(const Ended& record) {
  Account& trial = trials_.at(record.trial);
  require(!trial.ended(), "a trial ended twice", record.trial);
  const bool was_faulty = mischief_->faults.contains({record.trial, trial.runs()});
  if (!record.error.empty()) {
    require(was_faulty || (config_->trial.timeout && record.error.starts_with("timed out")),
            "a trial failed that had done nothing wrong", record.trial);
  } else if (record.state == TrialState::paused) {
    const int saved = trial.checkpoints.empty() ? 0 : trial.checkpoints.back().epoch;
    require(trial.reported <= saved || was_faulty || mischief_->may_lose_epochs ||
                mischief_->non_savers.contains(record.trial) ||
                mischief_->restarts.contains({record.trial, trial.runs()}) ||
                mischief_->jobs_that_may_lose_epochs.contains(trial.job),
            "a pause threw finished epochs away", record.trial);
  }
  if (mischief_->non_savers.contains(record.trial) && trial.verdict() == Verdict::pause &&
      record.state == TrialState::completed)
    tally_->count(Incident::returned_without_checkpoint);
  if (mischief_->non_savers.contains(record.trial) && record.state == TrialState::completed &&
      trial.runs() > 1 && trial.rows == config_->epochs)
    tally_->count(Incident::non_saver_ran_again);
  // A trial that is stopped is not first made to train again up to where it was.
  trial.ended_unsaved = mischief_->stop_requests.contains(record.trial) ||
                        mischief_->abandoned_loops.contains(record.trial) ||
                        mischief_->non_savers.contains(record.trial) ||
                        (goal_met_ && trial.state == TrialState::paused) ||
                        // The budget has ended before it could make up for a copy or a kill.
                        (((trial.is_told_to_stop && trial.verdict() != Verdict::stop &&
                           trial.reported < trial.rows) ||
                          (config_->budget && trial.state == TrialState::paused)) &&
                         (trial.checkpoints.empty() || trial.checkpoints.back().borrowed ||
                          trial.checkpoints.back().epoch < trial.rows));
  set_state(record.trial, record.state);
}

void Auditor::on(const Reopened& record) {
  const Account& trial = trials_.at(record.trial);
  require(trial.state == TrialState::failed || trial.runs() == 0, "reopened unfailed",
          record.trial);
  any_reopened_ = true;
  set_state(record.trial, TrialState::paused);
}

}  // namespace hpsweep::simulator
