#include "sweep/study/study.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "sweep/history/repeats.hpp"

// How trials begin and end. Their reports are in study_reports.cpp, and the coming and going of
// jobs is in study_jobs.cpp. The order of the last trials is in study_tail.cpp.
namespace hpsweep {
namespace {

constexpr std::string_view missing_metric = "it never reported the metric";

// A trial that was stopped may not have reached the code that measures the metrics after the first.
std::optional<std::string> unreported_metric(const Objective& objective, const TrialRecord& trial) {
  if (!objective.metric.empty() && !trial.score) return objective.metric;
  if (trial.verdict == Verdict::stop) return std::nullopt;
  for (const std::string& metric : objective.other_metrics()) {
    if (!find_named(trial.other_scores, metric)) return metric;
  }
  return std::nullopt;
}

std::string missing_metric_error(const History& history, const TrialRecord& trial,
                                 const std::string& missing) {
  std::vector<std::string> given;
  for (const auto& metric : history.latest_metrics(trial, trial.epochs()))
    given.push_back(metric.first);
  const bool is_goal = std::ranges::count(history.objective().goals(), missing, &Goal::metric) > 0;
  return fmt::format("{} {}, {}; report it, or change sweep.{}", missing_metric, missing,
                     given.empty() ? "or any other" : "only " + first_line(join(given), 300),
                     is_goal ? "metric" : "constraints");
}

}  // namespace

std::uint64_t seed_of(const Config& config, const TrialRecord& trial) {
  // A replay of the best configurations needs seeds that their sweep has not had.
  if (config.trial_seed && trial.repeat && config.search.source == PointSource::list)
    return Random(*config.trial_seed).fork("replay").fork(*trial.repeat).next() >> 33;
  const Random random(config.seed);
  const Random stream = trial.repeat ? random.fork("repeat").fork(*trial.repeat)
                                     : random.fork("trial").fork(trial.id);
  return config.trial_seed.value_or(Random(stream).next() >> 33);
}

Study::Study(Config config)
    : config_(std::move(config)),
      history_(config_.objective),
      retention_(history_, config_),
      scheduler_(config_.make_scheduler()) {}

void Study::replay(const Record& record) {
  apply(record);
  // In a live sweep the search service has observed the trial when it suggested it.
  const auto* repeated = std::get_if<Repeated>(&record);
  if (std::holds_alternative<Created>(record) || (repeated && repeated->repeat == 0))
    tell_searcher(history_.size() - 1);
}

void Study::apply(const Record& record) {
  const auto* report = std::get_if<Reported>(&record);
  const bool first_time = report && report->trial >= 0 && report->trial < history_.size() &&
                          report->epoch > history_[report->trial].judged_epoch;
  const Losses losses =
      first_time ? history_.ranking().losses_at_report(history_[report->trial], report->metrics)
                 : Losses();
  history_.apply(record);

  if (report) {
    const double* value = find_named(report->metrics, config_.objective.metric);
    any_report_ = any_report_ || value || config_.objective.metric.empty();
    if (value && first_time) {
      scheduler_->observe(report->trial, report->epoch, losses);
    }
    if (first_time) kills_.erase(report->trial);
    check_goal(report->trial, report->metrics);
  } else if (const auto* amended = std::get_if<Amended>(&record)) {
    any_report_ = any_report_ || history_[amended->trial].score;
    check_goal(amended->trial, amended->metrics);
  } else if (const auto* ask = std::get_if<Asked>(&record)) {
    if (!find_named(*history_[ask->trial].proposed, ask->name)) tell_searcher(ask->trial);
  } else if (std::holds_alternative<Changed>(record)) {
    tell_searcher_again();
  } else if (const auto* kill = std::get_if<Killed>(&record)) {
    ++kills_[kill->trial];
  } else if (const auto* started = std::get_if<Started>(&record)) {
    pinned_.erase(started->trial);
  } else if (const auto* pin = std::get_if<Pinned>(&record)) {
    pinned_.insert(pin->trial);
  } else if (const auto* reopened = std::get_if<Reopened>(&record)) {
    kills_.erase(reopened->trial);
    tell_searcher(reopened->trial);
  } else if (const auto* ended = std::get_if<Ended>(&record)) {
    if (!ended->error.empty()) earlier_seconds_[ended->trial] = history_[ended->trial].seconds;
    if (history_[ended->trial].ended()) {
      scheduler_->forget(ended->trial);
      tell_searcher(ended->trial);
    } else if (history_[ended->trial].parked() && !config_.scheduler.changes_params) {
      tell_searcher_as_if_stopped(ended->trial);
    }
  }
}

// A searcher knows configurations, and takes each for one trial with its repeats' mean.
void Study::tell_searcher(TrialId trial) {
  const TrialRecord& record = history_[trial];
  if (config_.repeats == 1 && record.configuration == trial && record.earlier_repeat < 0)
    return search_.observe(record);
  const RepeatSummary sum = summarize_repeats(history_, record.configuration, config_.repeats);
  search_.observe({.id = record.configuration,
                   .state = sum.complete ? TrialState::completed : TrialState::running,
                   .params = record.params,
                   .score = sum.score.mean,
                   .other_scores = sum.other_scores,
                   .added = record.added,
                   .inherited = record.inherited,
                   .short_of_epochs = record.short_of_epochs,
                   .proposed = record.proposed});
}

// Most trials that wait for a promotion wait until the sweep's end, too late to learn from them.
void Study::tell_searcher_as_if_stopped(TrialId trial) {
  TrialRecord stopped = history_[trial];
  stopped.state = TrialState::stopped;
  search_.observe(stopped);
}

void Study::emit(Record record) {
  apply(record);
  records_.push_back(std::move(record));
}

void Study::launch(Launched launched) {
  const double now = launched.time;
  emit(std::move(launched));
  accept_changes();
  resume(now);
}

void Study::resume(double now) {
  // The journal may have been cut between any two records, and `keep` may have changed.
  for (TrialId trial = 0; trial < history_.size(); ++trial) {
    // A metric was misspelt and has been corrected, so the trial has done all that it had to.
    if (history_[trial].error.starts_with(missing_metric) &&
        !unreported_metric(config_.objective, history_[trial])) {
      emit(Reopened{trial});
      finish(trial, now);
    }
    if (history_[trial].skipped) {
      release_all(trial);
      stopped(trial, now);
    }
    release_unneeded(trial);
    if (history_[trial].ended()) compete_for_keeping(trial);
  }
  for (TrialId trial = 0; trial < history_.size(); ++trial) {
    if (history_[trial].state == TrialState::paused) await_slot(trial);
  }
  for (TrialId configuration = 0; config_.repeats > 1 && configuration < history_.configurations();
       ++configuration) {
    if (std::ssize(history_.trials_of(configuration)) < config_.repeats)
      owed_repeats_.push_back(configuration);
  }
}

// If the trial was cut off between a PBT copy and the checkpoint of its best epoch, it gives up the
// copy and trains that epoch again.
void Study::await_slot(TrialId trial) {
  const TrialRecord& record = history_[trial];
  if (copy_would_lose_score(history_, record) && retention_.would_keep(record))
    release(trial, record.checkpoints.back().file);
  if (!history_[trial].parked()) {
    waiting_.insert(trial);
  } else if (parked_.insert(trial).second) {
    scheduler_->park(history_[trial]);
  }
}

void Study::unpark(TrialId trial) {
  if (parked_.erase(trial) > 0) scheduler_->unpark(trial);
}

void Study::retry_failed() {
  for (TrialId trial = 0; trial < history_.size(); ++trial) reopen(trial);
}

void Study::close(Closed closed) {
  std::set<TrialId> running;
  for (const auto& run : runs_) running.insert(run.first);
  for (const TrialId trial : running) paused(trial, closed.time);
  emit(std::move(closed));
}

bool Study::new_trials_remain() const {
  const bool is_open =
      history_.configurations() < configuration_budget(config_, history_) && !search_.used_up();
  return !goal_met_by_ && (is_open || !owed_repeats_.empty() || !history_.queued_points().empty());
}

bool Study::can_create_trial() const {
  return new_trials_remain() &&
         (search_.has_ready() || !owed_repeats_.empty() || !history_.queued_points().empty());
}

void Study::request_suggestions(int trials) {
  if (!new_trials_remain()) return;
  const std::int64_t wanted = (trials + config_.repeats - 1) / config_.repeats;
  const std::int64_t open = configuration_budget(config_, history_) - history_.configurations() -
                            std::ssize(history_.queued_points());
  search_.want(history_.configurations(), static_cast<int>(std::min(wanted, open)));
}

bool Study::has_work() const {
  return !waiting_.empty() || !parked_.empty() || new_trials_remain() ||
         (!goal_met_by_ && health_.has_test());
}

TrialId Study::create_trial() {
  const TrialId trial = history_.size();
  if (!config_.seeds_by_repeat) {
    emit(Created{trial, take_point()});
    return trial;
  }
  int repeat = 0;
  if (owed_repeats_.empty()) {
    owed_repeats_.push_back(history_.configurations());
    emit(Repeated{trial, owed_repeats_.front(), 0, take_point()});
  } else {
    const auto earlier = history_.trials_of(owed_repeats_.front());
    repeat = static_cast<int>(earlier.size());
    emit(Repeated{trial, owed_repeats_.front(), repeat, history_[earlier.front()].offered()});
  }
  if (repeat + 1 >= config_.repeats) owed_repeats_.pop_front();
  return trial;
}

bool Study::too_many_failed() const {
  const int failures = any_report_ ? failures_by_unknown_metric_ : failures_before_report_;
  return config_.give_up_after > 0 && failures >= config_.give_up_after;
}

bool Study::gave_up() const {
  return too_many_failed() && std::ranges::all_of(runs_, [&](const auto& run) {
           return run.second.reported || failed_at_.contains(run.second.slot);
         });
}

bool Study::takes_work(int slot, double now) const {
  if (too_many_failed()) {
    // With no failure on any slot, the failures were crashes that ended earlier launches.
    if (failed_at_.empty()) return false;
    const auto failed = failed_at_.find(slot);
    if (failed != failed_at_.end() && now < failed->second + SlotHealth::longest_wait_seconds)
      return false;
  }
  return health_.takes_work(slot, now);
}

std::optional<TrialId> Study::choose_trial(int slot, double now) {
  if (!takes_work(slot, now)) return std::nullopt;
  if (const auto test = goal_met_by_ ? std::nullopt : health_.take_test(slot)) {
    reopen(*test);
    if (waiting_.contains(*test)) return test;
  }
  if (const auto trial = choose_long_trial()) return trial;
  while (!waiting_.empty()) {
    const TrialId trial = *waiting_.begin();
    // A point of `hpsweep add` goes ahead of a trial that a longer one has overtaken.
    if (history_[trial].runs == 0 && !history_.queued_points().empty() && !goal_met_by_) break;
    // One that was cut off on its way out runs again even so: it may be the winner, unsaved.
    if (!goal_met_by_ || history_[trial].told_to_end()) return trial;
    stopped(trial, now);
  }
  const auto unended = [&] {
    const std::int64_t unborn =
        new_trials_remain() ? configuration_budget(config_, history_) - history_.configurations()
                            : 0;
    return unborn + history_.size() - history_.count_ended();
  };
  while (const auto unpromotable = scheduler_->unpromotable(unended())) stopped(*unpromotable, now);
  if (const auto promoted =
          goal_met_by_ ? std::nullopt : scheduler_->promotion(new_trials_remain())) {
    unpark(*promoted);
    const auto params = scheduler_->new_params(history_[*promoted]);
    if (params && *params != history_[*promoted].params)
      emit(Copied{*promoted, *promoted, *params});
    emit(Promoted{*promoted});
    return promoted;
  }
  if (can_create_trial()) {
    const TrialId trial = create_trial();
    if (history_[trial].added) tell_searcher(trial);
    return trial;
  }
  if (new_trials_remain()) return std::nullopt;
  while (runs_.empty() && !parked_.empty()) stopped(*parked_.begin(), now);
  return std::nullopt;
}

std::optional<Assignment> Study::next(int slot, double now, TimeLeft left) {
  const auto id = choose_trial(slot, now);
  if (!id) return std::nullopt;
  waiting_.erase(*id);
  runs_[*id] = {.slot = slot, .saved_at = now};
  emit(Started{*id, now, slot});

  const TrialRecord& trial = history_[*id];
  Assignment assignment{
      .trial = *id, .run = trial.runs, .seed = seed_of(config_, trial), .params = trial.offered()};
  assignment.configuration = trial.configuration;
  if (!trial.checkpoints.empty()) {
    assignment.resume_from = trial.checkpoints.back();
    const bool was_last =
        trial.told_to_end() && trial.checkpoints.back().epoch >= trial.judged_epoch;
    if (was_last) assignment.verdict = trial.verdict;
  }
  assignment.checkpoint = plan_checkpoints(
      config_, {.epoch = assignment.resume_from ? assignment.resume_from->epoch : 0,
                .time_left = left,
                .can_save = false});
  return assignment;
}

void Study::returned(TrialId trial, double now) {
  const TrialRecord& record = history_[trial];
  if (const auto missing = unreported_metric(config_.objective, record)) {
    failed(trial, missing_metric_error(history_, record, *missing), now);
    if (history_[trial].ended() && std::ranges::count(history_.metric_names(), *missing) == 0)
      ++failures_by_unknown_metric_;
  } else {
    finish(trial, now);
  }
}

void Study::finish(TrialId trial, double now) {
  const bool was_stopped = history_[trial].verdict == Verdict::stop;
  end(trial, was_stopped ? TrialState::stopped : TrialState::completed, "", now);
}

void Study::skipped(TrialId trial, std::string reason, double now) {
  emit(Skipped{trial, std::move(reason)});
  release_all(trial);
  stopped(trial, now);
}

bool Study::add_notes(TrialId trial, const Params& notes) {
  Noted changed{trial};
  std::size_t names = history_.note_names().size();
  for (const auto& [name, value] : notes) {
    const Value* earlier = find_named(history_[trial].notes, name);
    const bool is_known = std::ranges::count(history_.note_names(), name) > 0;
    if ((is_known || ++names <= most_note_names) && !(earlier && *earlier == value))
      changed.notes.push_back({name, value});
  }
  const bool all_fit = names <= std::max(most_note_names, history_.note_names().size());
  if (!changed.notes.empty()) emit(std::move(changed));
  return all_fit;
}

void Study::paused(TrialId trial, double now) { end(trial, TrialState::paused, "", now); }

void Study::stopped(TrialId trial, double now) {
  if (!history_[trial].ended()) end(trial, TrialState::stopped, "", now);
}

void Study::lost_checkpoint(TrialId trial, double now) {
  release(trial, history_[trial].checkpoints.back().file);
  paused(trial, now);
}

void Study::failed(TrialId trial, const std::string& error, double now, bool pin) {
  if (history_[trial].ended()) return;
  if (supply_new_params(trial) || history_[trial].failures < config_.trial.retries) {
    end(trial, TrialState::paused, error, now);
    return;
  }
  const auto run = runs_.find(trial);
  if (!any_report_) ++failures_before_report_;
  if (!any_report_ && run != runs_.end()) failed_at_[run->second.slot] = now;
  if (pin && !history_[trial].checkpoints.empty()) emit(Pinned{trial});
  if (run != runs_.end() && !run->second.reported && health_.failed(run->second.slot, trial, now) &&
      runs_.size() > 1) {
    slot_warnings_.push_back({run->second.slot, false});
  }
  end(trial, TrialState::failed, error, now);
}

bool Study::killed(TrialId trial) {
  // One rank can be killed from outside too, but hardly this often at one point.
  constexpr int most_kills = 4;
  emit(Killed{trial});
  return kills_[trial] >= most_kills;
}

double Study::attempt_seconds(TrialId trial) const {
  const auto earlier = earlier_seconds_.find(trial);
  return history_[trial].seconds - (earlier == earlier_seconds_.end() ? 0 : earlier->second);
}

void Study::end(TrialId trial, TrialState state, const std::string& error, double now) {
  runs_.erase(trial);
  unpark(trial);
  emit(Ended{trial, now, state, error});
  if (state == TrialState::paused) return await_slot(trial);
  waiting_.erase(trial);
  release_unneeded(trial);
  compete_for_keeping(trial);
  if (!has_work()) health_.suspect_unproven_slots();
}

void Study::reopen(TrialId trial) {
  if (history_[trial].state != TrialState::failed) return;
  retention_.withdraw(trial);
  // From its final checkpoint it would train no epoch, and so miss the metric once more.
  if (history_[trial].error.starts_with(missing_metric)) release_all(trial);
  emit(Reopened{trial});
  await_slot(trial);
}

void Study::release(TrialId trial, std::string file) {
  if (history_.is_shared(file)) return emit(Dropped{trial, std::move(file)});
  emit(Released{trial, std::move(file)});
}

void Study::release_unneeded(TrialId trial) {
  for (std::string& file : retention_.unneeded(history_[trial])) release(trial, std::move(file));
}

void Study::release_all(TrialId trial) {
  while (!history_[trial].checkpoints.empty()) {
    release(trial, history_[trial].checkpoints.back().file);
  }
}

void Study::compete_for_keeping(TrialId trial) {
  const RepeatSummary sum = summarize_repeats(history_, history_[trial].configuration,
                                              goal_met_by_ ? 1 : config_.repeats);
  for (const TrialId id : sum.complete ? sum.trials : std::vector<TrialId>{}) {
    const bool is_pinned = history_[id].state == TrialState::failed && pinned_.contains(id);
    if (!history_[id].checkpoints.empty() && !is_pinned)
      retention_.enter(history_[id], history_.ranking().losses(sum.score.mean, sum.other_scores));
  }
  while (const auto loser = retention_.evict()) release_all(*loser);
}

}  // namespace hpsweep
