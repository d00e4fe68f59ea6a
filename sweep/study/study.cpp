#include "sweep/study/study.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <set>
#include <variant>

#include "core/base/random.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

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
  for (const auto& metric : history.scores().latest_metrics(trial, trial.epochs()))
    given.push_back(metric.first);
  const bool is_goal = std::ranges::count(history.objective().goals(), missing, &Goal::metric) > 0;
  return fmt::format("{} {}, {}; report it, or change sweep.{}", Ended::missing_metric, missing,
                     given.empty() ? "or any other" : "only " + first_line(join(given), 300),
                     is_goal ? "metric" : "constraints");
}

std::vector<EarlierRow> earlier_rows(const History& history, const TrialRecord& trial) {
  constexpr int most_rows = 1000;
  std::vector<EarlierRow> rows;
  for (const Row& row : trial.rows) {
    const auto value = history.scores().objective_in(row);
    if (value && (rows.empty() || row.epoch > trial.epochs() - most_rows))
      rows.push_back({row.epoch, *value, row.extent.progress});
  }
  return rows;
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
      policy_(config_, history_),
      checkpointing_(config_, history_, [this](Record record) { emit(std::move(record)); }),
      health_(config_, history_),
      non_savers_(config_, history_),
      changes_(config_, history_, [this](Record record) { emit(std::move(record)); }) {}

void Study::replay(const Record& record) {
  policy_.before(record);
  history_.apply(record);
  policy_.observe(record);
  health_.observe(record);
  budget_stops_.observe(record);
  if (std::holds_alternative<Saved>(record)) non_savers_.code_can_save();
}

void Study::emit(Record record) {
  replay(record);
  records_.push_back(std::move(record));
}

void Study::launch(Launched launched) {
  const double now = launched.time;
  changes_.note_combine_change();
  std::vector<TrialId> going_on = budget_stops_.going_on(config_, history_);
  std::ranges::copy(budget_stops_.wanted_again(launched, history_), std::back_inserter(going_on));
  emit(std::move(launched));
  for (const TrialId trial : going_on) emit(Reopened{trial});
  resume(now);
}

void Study::take_over(const Led& led) {
  const std::string former = history_.jobs().leader();
  emit(led);
  if (history_.jobs().find(former)) emit(Left{led.time, former, JobEnd::dead});
  for (const TrialId trial : history_.trials().running())
    checkpointing_.set_saved_at(trial, led.time);
  resume(led.time);
}

void Study::resume(double now) {
  changes_.accept(!policy_.goal_met_by());
  // The journal may have been cut between any two records, and `keep` may have changed.
  for (TrialId trial = 0; trial < history_.size(); ++trial) {
    // A metric was misspelt and has been corrected, so the trial has done all that it had to.
    if (history_[trial].lacks_metric && !unreported_metric(config_.objective, history_[trial])) {
      emit(Reopened{trial});
      finish(trial, now);
    }
    if (history_[trial].skipped) {
      checkpointing_.release_all(trial);
      stopped(trial, now);
    }
    if (history_[trial].ended()) {
      checkpointing_.ended(trial, !policy_.goal_met_by());
    } else {
      checkpointing_.release_unneeded(trial);
    }
  }
  for (TrialId trial = 0; trial < history_.size(); ++trial) {
    if (history_[trial].state == TrialState::paused) await_slot(trial);
  }
  new_trials().find_owed_repeats();
}

void Study::leave(const Left& left) {
  const JobRecord job = *history_.jobs().find(left.name);
  std::vector<TrialId> trials;
  for (const TrialId trial : history_.trials().running()) {
    if (job.has_slot(history_[trial].slot)) trials.push_back(trial);
  }
  // A job that fell silent trained until nobody knows when, so its trials' clocks stand still.
  const bool fell_silent = left.state == JobEnd::dead;
  if (fell_silent) emit(left);
  for (const TrialId trial : trials) {
    if (left.reason == Interruption::budget) {
      stop_for_budget(trial);
      stopped(trial, left.time);
    } else {
      fell_silent ? await_slot(trial) : paused(trial, left.time);
    }
  }
  if (!fell_silent) emit(left);
  health_.forget(job);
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
  checkpointing_.set_saved_at(run.trial, saved_at);
  emit(run);
}

void Study::retry(const std::vector<TrialId>& trials) {
  for (const TrialId trial : trials) reopen(trial);
}

void Study::retry_failed() {
  for (TrialId trial = 0; trial < history_.size(); ++trial) reopen(trial);
}

void Study::close(Closed closed) {
  for (TrialId trial = 0; closed.reason == Interruption::budget && trial < history_.size();
       ++trial) {
    if (!history_[trial].ended()) stop_for_budget(trial);
    stopped(trial, closed.time);
  }
  for (const TrialId trial : std::set(history_.trials().running())) paused(trial, closed.time);
  if (closed.state == JobEnd::done) {
    checkpointing_.keep_only_the_best();
    const NewTrials::Limit limit = new_trials().limited_by();
    if (limit == NewTrials::Limit::budget || limit == NewTrials::Limit::budget_for_repeats ||
        budget_stops_.any())
      closed.reason = Interruption::budget;
    if (limit == NewTrials::Limit::patience) closed.reason = Interruption::patience;
  }
  emit(std::move(closed));
}

bool Study::has_work() const {
  return policy_.has_work() || (!policy_.goal_met_by() && health_.has_test());
}

bool Study::has_work_for(const std::vector<int>& sizes) const {
  return policy_.has_work_for(sizes) || (!policy_.goal_met_by() && health_.has_test());
}

std::optional<Assignment> Study::next(FreeSlot slot, double now, TimeLeft left) {
  const auto id = choose_trial(slot, now);
  return id ? std::optional(start(*id, slot, now, left)) : std::nullopt;
}

Assignment Study::start(TrialId id, FreeSlot slot, double now, TimeLeft left) {
  emit(Started{id, now, slot.number, slot.ranks, slot.load});
  const TrialRecord& trial = history_[id];
  // Weights keep the seed that they began with, since the seed may have drawn their data split.
  Assignment assignment{.trial = id,
                        .run = trial.runs,
                        .seed = seed_of(config_, history_[trial.ancestor.value_or(id)]),
                        .params = trial.offered(),
                        .checkpoint = checkpointing_.begin_run(id, left, now),
                        .configuration = trial.configuration,
                        .ranks = slot.ranks,
                        .gpu_share = slot.gpu_share,
                        .load = slot.load};
  if (trial.checkpoints.empty()) {
    assignment.earlier = earlier_rows(history_, trial);
    return assignment;
  }
  assignment.resume_from = trial.checkpoints.back();
  assignment.extent = trial.extent_at(assignment.resume_from->epoch);
  // A callback moves a PBT copy to the trial's own place in the training, by its count of steps.
  if (const auto steps = history_.scores().steps_per_epoch();
      steps && assignment.resume_from->borrowed)
    assignment.extent.progress *= *steps;
  if (const Row* row = trial.row(assignment.resume_from->epoch)) {
    for (const auto& metric : history_.scores().metrics_of(*row))
      assignment.row_names.push_back(metric.first);
  }
  if (trial.told_to_end() && assignment.resume_from->epoch >= trial.judged_epoch)
    assignment.verdict = trial.verdict;
  return assignment;
}

std::optional<TrialId> Study::take_test(int slot, const std::function<bool(TrialId)>& fits) {
  const auto test = policy_.goal_met_by() ? std::nullopt : health_.take_test(slot, fits);
  if (!test) return std::nullopt;
  reopen(*test);
  return history_[*test].state == TrialState::paused && !history_[*test].parked() ? test
                                                                                  : std::nullopt;
}

bool Study::plan_ahead(double now) {
  const std::size_t waiting = policy_.waiting().size();
  Plan plan = policy_.plan_ahead();
  const bool has_effect = !plan.empty() || policy_.waiting().size() > waiting;
  carry_out(std::move(plan), now);
  return has_effect;
}

std::optional<TrialId> Study::choose_trial(FreeSlot slot, double now) {
  if (!takes_work(slot.number, now)) return std::nullopt;
  const auto test = take_test(slot.number, [](TrialId /*trial*/) { return true; });
  if (test && history_[*test].bound_ranks().value_or(slot.ranks) == slot.ranks) return test;
  while (true) {
    Plan plan = policy_.plan_for_slot(slot.ranks);
    if (plan.empty()) return std::nullopt;
    const auto chosen = plan.run;
    carry_out(std::move(plan), now);
    if (chosen) return chosen;
  }
}

void Study::carry_out(Plan plan, double now) {
  for (const TrialId trial : plan.stop) {
    if (plan.stops_for == Plan::Cause::budget) stop_for_budget(trial);
    if (plan.stops_for == Plan::Cause::settings) emit(BudgetStops::record_for_unwanted(trial));
    stopped(trial, now);
  }
  if (plan.create) {
    auto& [trial, configuration, repeat, params] = *plan.create;
    emit(repeat ? Record(Repeated{trial, configuration, *repeat, std::move(params)})
                : Record(Created{trial, std::move(params)}));
    if (plan.run != trial) policy_.enqueue(trial);
  }
  if (plan.pause) emit(Concluded{*plan.pause, history_[*plan.pause].epochs(), Verdict::pause});
  if (plan.copy) {
    emit(*plan.copy);
    checkpointing_.release_unneeded(plan.copy->trial);
  }
  if (plan.promote) {
    emit(Promoted{*plan.promote});
    if (plan.run != plan.promote) policy_.enqueue(*plan.promote);
  }
}

// The sweep's first interval is its epoch, so that scheduler.grace still counts reports.
void Study::measure_in_steps(EpochReport& report) {
  if (!history_.scores().steps_per_epoch()) emit(Calibrated{*report.steps / report.epoch});
  const Extent extent{report.reach().trained, *report.steps / *history_.scores().steps_per_epoch()};
  report.extent = extent == Extent::counted(report.epoch) ? std::nullopt : std::optional(extent);
}

Decision Study::report(TrialId trial, EpochReport report, TimeLeft left, double now,
                       const std::optional<Checkpoint>& own) {
  if (report.steps > 0) measure_in_steps(report);
  const bool is_first_of_run = !history_[trial].has_reported;
  const bool is_new_epoch = report.epoch > history_[trial].judged_epoch;
  // It reports again before it has paused, so a new copy has to replace these newer weights.
  const bool overtakes_copy = is_new_epoch && history_[trial].copy_awaits();
  if (overtakes_copy) {
    checkpointing_.release_latest(trial);
    emit(Concluded{trial, history_[trial].judged_epoch, Verdict::pause});
  }
  Verdict verdict = policy_.judge(trial, report);
  if (history_[trial].asked_to_stop && verdict != Verdict::complete) verdict = Verdict::stop;
  emit(Reported{trial, now, report.epoch, report.seconds, verdict, report.metrics, report.extent});

  const bool ends = ends_trial(verdict);
  if (ends && (!history_[trial].told_to_end() || history_[trial].judged_epoch != report.epoch))
    emit(Concluded{trial, report.epoch, verdict});
  if (is_first_of_run) retry(health_.worked(trial));

  CheckpointFacts facts{.time_left = left, .can_save = report.can_checkpoint && !own};
  if (is_new_epoch && report.can_checkpoint &&
      (verdict == Verdict::proceed || (overtakes_copy && !ends)) &&
      find_named(report.metrics, config_.objective.metric)) {
    Plan plan = policy_.plan_after_epoch(trial);
    facts.may_be_copied = plan.wants_weights;
    facts.will_be_replaced = plan.copy.has_value();
    carry_out(std::move(plan), now);
    verdict = history_[trial].verdict;
  }
  facts.verdict = left == TimeLeft::no_epoch && !ends ? Verdict::pause : verdict;
  if (own) saved(trial, *own, now);
  return {facts.verdict, checkpointing_.plan(trial, facts, now)};
}

void Study::amend(TrialId trial, int epoch, Metrics metrics, bool corrects) {
  const Row* row = history_[trial].row(epoch);
  if (!row) return;
  // The value that was judged stands, unless an Optuna objective returns another.
  if (history_.scores().objective_in(*row) && !config_.objective.returned && !corrects) {
    std::erase_if(metrics,
                  [&](const auto& metric) { return metric.first == config_.objective.metric; });
  }
  if (policy_.stops_trial(trial, metrics)) ask_to_stop(trial);
  if (!metrics.empty()) emit(Amended{trial, epoch, std::move(metrics)});
}

Decision Study::conclude(TrialId trial, bool can_checkpoint) {
  // It ends with its own weights, and not with a copy that was waiting for it.
  if (history_[trial].copy_awaits()) checkpointing_.release_latest(trial);
  if (!history_[trial].told_to_end() || history_[trial].judged_epoch != history_[trial].epochs())
    emit(Concluded{trial, history_[trial].epochs(), Verdict::complete});
  return {history_[trial].verdict, checkpointing_.last_plan(trial, can_checkpoint)};
}

bool Study::add_notes(TrialId trial, const Params& notes) {
  Noted changed{trial};
  std::size_t names = history_.trials().note_names().size();
  for (const auto& [name, value] : notes) {
    const Value* earlier = find_named(history_[trial].notes, name);
    const bool is_known = std::ranges::count(history_.trials().note_names(), name) > 0;
    if ((is_known || ++names <= most_note_names) && !(earlier && *earlier == value))
      changed.notes.push_back({name, value});
  }
  const bool all_fit = names <= std::max(most_note_names, history_.trials().note_names().size());
  if (!changed.notes.empty()) emit(std::move(changed));
  return all_fit;
}

void Study::ask_to_stop(TrialId trial) {
  if (!history_[trial].asked_to_stop) emit(Stopping{trial});
}

void Study::stop_for_budget(TrialId trial, std::optional<int> epoch) {
  const TrialRecord& record = history_[trial];
  const bool ends_anyway = record.told_to_end() && epoch.value_or(INT_MAX) >= record.judged_epoch;
  if (!record.asked_to_stop && !ends_anyway) emit(BudgetStops::record_for(trial));
}

void Study::returned(TrialId trial, double now) {
  const auto missing = unreported_metric(config_.objective, history_[trial]);
  // An Optuna objective may leave its loop when it is told to stop, and still return its score.
  if (!missing && config_.objective.returned) return end(trial, TrialState::completed, "", now);
  if (!missing) return finish(trial, now);
  failed(trial, missing_metric_error(history_, history_[trial], *missing), now);
  if (history_[trial].ended() &&
      std::ranges::count(history_.scores().metric_names(), *missing) == 0)
    health_.missed_unknown_metric();
}

void Study::skipped(TrialId trial, std::string reason, double now) {
  emit(Skipped{trial, std::move(reason)});
  checkpointing_.release_all(trial);
  stopped(trial, now);
}

void Study::enlarge(TrialId trial, double gpu_share, double now) {
  // A leader may have died between the two records, and the next one hears of the run's end again.
  if (gpu_share > history_[trial].least_gpu_share) emit(Enlarged{trial, gpu_share});
  paused(trial, now);
}

void Study::lost_checkpoint(TrialId trial, double now) {
  checkpointing_.release_latest(trial);
  paused(trial, now);
}

void Study::failed(TrialId trial, const std::string& error, double now) {
  if (history_[trial].ended()) return;
  const auto removed = changes_.removed_params(trial);
  if (removed && changes_.is_replaceable(trial))
    return skipped(trial, fmt::format("[params] no longer has {}, and: {}", *removed, error), now);
  const auto note = changes_.supply_new_params(trial);
  if (note) add_notes(trial, {{"new_params", {*note}}});
  if (note || history_[trial].failures < config_.trial.retries) {
    checkpointing_.prepare_retry(trial);
    return end(trial, TrialState::paused, error, now);
  }
  health_.failed(trial, now);
  const std::string hint = !removed ? ""
                                    : fmt::format(
                                          " (it began with {}, which [params] no longer has; "
                                          "let the code accept that, or pass --fresh)",
                                          *removed);
  end(trial, TrialState::failed, error + hint, now);
}

void Study::stopped(TrialId trial, double now) {
  if (!history_[trial].ended()) end(trial, TrialState::stopped, "", now);
}

bool Study::killed(TrialId trial) {
  // One rank can be killed from outside too, but hardly this often at one point.
  constexpr int most_kills = 4;
  emit(Killed{trial});
  return history_[trial].kills >= most_kills;
}

void Study::await_slot(TrialId trial) {
  checkpointing_.paused(trial);
  non_savers_.defers(trial) ? policy_.defer(trial) : policy_.enqueue(trial);
}

void Study::reopen(TrialId trial) {
  if (history_[trial].state != TrialState::failed) return;
  checkpointing_.prepare_retry(trial);
  emit(Reopened{trial});
  await_slot(trial);
}

void Study::finish(TrialId trial, double now) {
  const bool was_stopped = history_[trial].verdict == Verdict::stop;
  end(trial, was_stopped ? TrialState::stopped : TrialState::completed, "", now);
}

void Study::end(TrialId trial, TrialState state, const std::string& error, double now) {
  emit(Ended{trial, now, state, error});
  if (state == TrialState::paused) return await_slot(trial);
  checkpointing_.ended(trial, !policy_.goal_met_by());
  if (!has_work()) health_.suspect_unproven_slots();
}

}  // namespace hpsweep
