#include "sweep/policy/policy.hpp"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <numeric>
#include <utility>
#include <variant>
#include <vector>
#include "sweep/history/sizes.hpp"
#include "sweep/history/spending.hpp"
#include "sweep/policy/search/earlier.hpp"

namespace hpsweep {

Policy::Policy(const Config& config, const History& history)
    : config_(config),
      history_(history),
      situation_{config, history, [this] { return trials_left(); }},
      scheduler_(config.make_scheduler()),
      judge_(config, history, *scheduler_),
      patience_(config, history),
      length_(history),
      new_trials_(config, history, judge_, patience_, *scheduler_),
      tail_(config, history) {
  scheduler_->attach(situation_);
}

// The scheduler sees each epoch once, with the losses by which it was judged.
void Policy::before(const Record& record) {
  std::visit(
      [this]<class Held>(const Held& held) {
        if constexpr (std::same_as<Held, Reported> || std::same_as<Held, Amended>) {
          if (held.trial < 0 || held.trial >= history_.size()) return;
          check_goal(held.trial, held.metrics);
          if constexpr (std::same_as<Held, Reported>) {
            if (held.epoch > history_[held.trial].judged_epoch) judge_.observe(held);
          }
        }
      },
      record);
}

void Policy::observe(const Record& record) {
  if (const auto* result = std::get_if<Returned>(&record)) {
    // A result is no part of a window.
    const auto is_met = [&](const Threshold& rule) { return rule.met_by(result->metrics); };
    if (!goal_met_by_ && !history_[result->trial].result.empty() &&
        std::ranges::any_of(config_.sweep_rules, is_met))
      goal_met_by_ = result->trial;
  } else if (const auto* started = std::get_if<Started>(&record)) {
    dequeue(started->trial);
  } else if (const auto* adopted = std::get_if<Adopted>(&record)) {
    dequeue(adopted->trial);
  } else if (const auto* promoted = std::get_if<Promoted>(&record)) {
    unpark(promoted->trial);
  } else if (const auto* ended = std::get_if<Ended>(&record)) {
    unpark(ended->trial);
    dequeue(ended->trial);
    if (history_[ended->trial].ended()) scheduler_->forget(ended->trial);
    judge_.ended(history_[ended->trial]);
  }
  scheduler_->note(record);
  if (config_.budget) length_.observe(record);
  patience_.observe(record);
  limit_new_trials();
  new_trials_.observe(record);
}

void Policy::set_seconds_left(double seconds) {
  situation_.seconds_left = seconds;
  limit_new_trials();
}

void Policy::note_time(double now) {
  // As for Optuna's timeout, the time that the code took to load does not count.
  const Jobs& jobs = history_.jobs();
  time_is_up_ =
      config_.stop_after && history_.size() > 0 &&
      Spending({Budget::Unit::time, *config_.stop_after + jobs.startup_seconds()}, jobs, now)
              .share() >= 1;
  limit_new_trials();
}

std::int64_t Policy::trials_left() const {
  return std::max<std::int64_t>(new_trials_.configurations_left(), has_work() ? 1 : 0);
}

void Policy::limit_new_trials() {
  using enum NewTrials::Limit;
  const double rounds = std::ceil(1.0 * config_.repeats / std::max(history_.jobs().slots(), 1));
  new_trials_.limit(goal_met_by_                                            ? goal
                    : situation_.seconds_left <= length_.seconds()          ? budget
                    : situation_.seconds_left <= rounds * length_.seconds() ? budget_for_repeats
                    : time_is_up_ || curtailment(config_, history_)         ? curtailed
                    : patience_.is_lost()                                   ? patience
                                                                            : none);
}

bool Policy::meets(const std::vector<Threshold>& rules, TrialId trial,
                   const Metrics& metrics) const {
  if (rules.empty()) return false;
  const Metrics settled = history_.ranking().settled(history_[trial], metrics);
  return std::ranges::any_of(rules, [&](const Threshold& rule) { return rule.met_by(settled); });
}

void Policy::check_goal(TrialId trial, const Metrics& metrics) {
  if (!goal_met_by_ && meets(config_.sweep_rules, trial, metrics)) goal_met_by_ = trial;
}

void Policy::enqueue(TrialId trial) {
  const TrialRecord& record = history_[trial];
  if (record.parked()) {
    if (parked_.insert(trial).second) scheduler_->park(record);
    return;
  }
  waiting_.add(record, demand_of(config_.trial.sizing, record));
  if (config_.trial.sizing.has_formula() && record.runs == 0 && record.inherited &&
      !as_point_of(config_.space, record.params))
    obsolete_.insert(trial);
}

void Policy::unpark(TrialId trial) {
  if (parked_.erase(trial) > 0) scheduler_->unpark(trial);
}

void Policy::dequeue(TrialId trial) {
  waiting_.remove(trial);
  deferred_.erase(trial);
  obsolete_.erase(trial);
}

bool Policy::fits(TrialId trial, int ranks) const {
  const int needed = demand_of(config_.trial.sizing, history_[trial]).ranks;
  return needed == 0 || needed == ranks;
}

// Whether trials wait that no job can hold, and the other sizes have had their part of the budget.
bool Policy::saves_budget_for_other_sizes() const {
  if (!config_.budget || !config_.trial.sizing.ranks_formula) return false;
  const std::set<int> held = sizes_on_offer(history_.jobs());
  const auto waits = [&](const auto& queue) { return !held.contains(queue.first.ranks); };
  if (std::ranges::none_of(waiting_.queues(), waits)) return false;
  const std::vector<int>& all = config_.trial.sizing.sizes;
  return Spending(*config_.budget, history_.jobs(), history_.jobs().latest_time()).share() >
         std::accumulate(held.begin(), held.end(), 0.0) /
             std::accumulate(all.begin(), all.end(), 0.0);
}

// A search with no end could otherwise propose trials of a size that no job has for ever.
bool Policy::is_flooded_for(const std::vector<int>& sizes) const {
  if (saves_budget_for_other_sizes()) return true;
  if (!config_.is_open_ended()) return false;
  std::int64_t others = 0;
  for (const auto& [demand, queue] : waiting_.queues()) {
    if (demand.ranks > 0 && std::ranges::count(sizes, demand.ranks) == 0)
      others += std::ssize(queue);
  }
  return others > 32 + 4 * (history_.size() - others);
}

bool Policy::has_work_for(const std::vector<int>& sizes) const {
  const auto any_size = [&](const auto& predicate) {
    return std::ranges::any_of(sizes, predicate);
  };
  if ((new_trials_.remain() && !is_flooded_for(sizes)) || !deferred_.empty() ||
      any_size([&](int ranks) { return waiting_.next_for(ranks).has_value(); }) ||
      !plan_stops().empty())
    return true;
  if (!goal_met_by_ && scheduler_->promotion(false)) {
    return std::ranges::any_of(parked_, [&](TrialId trial) {
      return any_size([&](int ranks) { return fits(trial, ranks); });
    });
  }
  // Any slot can stop the parked trials, once no result is still to come.
  return !parked_.empty() && waiting_.empty();
}

// A grid goes on with a stagnant group, and other trials were created before it was one.
bool Policy::is_for_stagnant_group(TrialId trial) const {
  const TrialRecord& record = history_[trial];
  return patience_.stagnant().contains(record.group) && !record.added &&
         std::ranges::all_of(history_.trials().trials_of(record.configuration),
                             [&](TrialId repeat) { return history_[repeat].runs == 0; });
}

std::vector<TrialId> Policy::unwanted_trials() const {
  std::vector<TrialId> trials(obsolete_.begin(), obsolete_.end());
  const bool is_plain = config_.groups.empty() && !config_.trial.sizing.has_formula();
  if (!trials.empty() || is_plain || patience_.stagnant().empty()) return trials;
  for (const auto& [demand, queue] : waiting_.queues()) {
    for (const auto& [epochs, id] : queue) {
      if (is_for_stagnant_group(id)) trials.push_back(id);
    }
  }
  return trials;
}

// Stopping a trial takes no slot of its size.
Plan Policy::plan_stops() const {
  if (std::vector<TrialId> unwanted = unwanted_trials(); !unwanted.empty())
    return {.stop = std::move(unwanted), .stops_for = Plan::Cause::settings};
  Plan plan{.stops_for = goal_met_by_ ? Plan::Cause::result : Plan::Cause::budget};
  if (!goal_met_by_ &&
      (!config_.trial.sizing.has_formula() || situation_.seconds_left > length_.seconds()))
    return plan;
  for (const auto& [demand, queue] : waiting_.queues()) {
    for (const auto& [epochs, id] : queue) {
      // One that was cut off on its way out runs again even so: it may be the winner, unsaved.
      if (goal_met_by_ ? !history_[id].told_to_end() : history_[id].runs == 0)
        plan.stop.push_back(id);
    }
  }
  return plan;
}

void Policy::enqueue_deferred() {
  while (!deferred_.empty() && !new_trials_.remain())
    enqueue(deferred_.extract(deferred_.begin()).value());
}

Plan Policy::plan_ahead() {
  enqueue_deferred();
  Plan plan = plan_for_others(0);
  plan.run.reset();
  return plan;
}

Plan Policy::plan_for_slot(int ranks) {
  enqueue_deferred();
  if (Plan plan = plan_stops(); !plan.empty()) return plan;
  const auto next = waiting_.next_for(ranks);
  if (next && history_[*next].bound_ranks()) return {.run = next};
  if (Plan plan = tail_.plan(waiting_.unbound(), new_trials_); !plan.empty()) return plan;
  if (Plan plan = plan_for_waiting(ranks); !plan.empty()) return plan;
  return plan_for_others(ranks);
}

// For the trials that do not wait yet.
Plan Policy::plan_for_others(int ranks) {
  if (Plan plan = plan_for_parked(ranks); !plan.empty()) return plan;
  if (new_trials_.has_ready()) {
    Plan plan{.create = new_trials_.take()};
    if (config_.groups.empty() || patience_.stagnant().empty()) plan.run = history_.size();
    return plan;
  }
  if (new_trials_.remain() || !history_.trials().running().empty() || !waiting_.empty()) return {};
  for (const TrialId trial : parked_) {
    if (!goal_met_by_ && judge_.may_lead(history_[trial])) return promote(trial, ranks);
  }
  // No result is still to come that could promote them.
  return {.stop = {parked_.begin(), parked_.end()}};
}

Plan Policy::plan_for_waiting(int ranks) const {
  const auto next = waiting_.next_for(ranks);
  if (!next) return {};
  const TrialRecord& trial = history_[*next];
  // A point of `hpsweep add` goes ahead of a trial that a longer one has overtaken.
  if (!goal_met_by_ && trial.runs == 0 && !history_.changes().queued_points().empty()) return {};
  return {.run = trial.id};
}

Plan Policy::plan_for_parked(int ranks) {
  const std::int64_t unended =
      new_trials_.configurations_left() + history_.size() - history_.trials().count_ended();
  if (const auto hopeless = scheduler_->unpromotable(unended)) {
    const bool may_lead = !goal_met_by_ && judge_.may_lead(history_[*hopeless]);
    return may_lead ? promote(*hopeless, ranks) : Plan{.stop = {*hopeless}};
  }
  const auto promoted = goal_met_by_ ? std::nullopt : scheduler_->promotion(new_trials_.remain());
  return promoted ? promote(*promoted, ranks) : Plan{};
}

Plan Policy::promote(TrialId trial, int ranks) const {
  Plan plan{.promote = trial};
  if (fits(trial, ranks)) plan.run = trial;
  auto params = scheduler_->new_params(history_[trial]);
  if (params && *params != history_[trial].params) plan.copy = {trial, trial, std::move(*params)};
  return plan;
}

Verdict Policy::judge(TrialId trial, const EpochReport& report) const {
  const TrialRecord& record = history_[trial];
  if (record.told_to_end())
    return report.epoch >= record.judged_epoch ? record.verdict : Verdict::proceed;
  if (report.last) return Verdict::complete;
  if (goal_met_by_) return Verdict::stop;
  // The trial was told to pause, but has no checkpoint of that epoch yet.
  const bool owes_pause = record.verdict == Verdict::pause && report.epoch >= record.judged_epoch;
  if (report.epoch <= record.judged_epoch) return owes_pause ? Verdict::pause : Verdict::proceed;
  if (stops_trial(trial, report.metrics) || meets(config_.sweep_rules, trial, report.metrics))
    return Verdict::stop;
  if (owes_pause) return Verdict::pause;
  if (config_.scheduler.waits_to_be_asked && !report.asks_verdict) return Verdict::proceed;
  return judge_.verdict({.trial = trial,
                         .epoch = report.epoch,
                         .seconds = report.seconds,
                         .metrics = report.metrics,
                         .extent = report.extent});
}

Plan Policy::plan_after_epoch(TrialId trial) const {
  Scheduler::Advice advice = scheduler_->advise(history_, trial);
  const auto others_have_trained_less = [&] {
    const auto parked = scheduler_->promotion(false);
    return new_trials_.remain() || !deferred_.empty() ||
           (config_.trial.sizing.has_formula()
                ? !waiting_.empty()
                : waiting_.next_for(history_[trial].ranks).has_value()) ||
           (parked && history_[*parked].progress() < history_[trial].progress());
  };
  Plan plan{.copy = std::move(advice.copy), .wants_weights = advice.checkpoint};
  if (plan.copy || (advice.yield && others_have_trained_less())) plan.pause = trial;
  return plan;
}

double Policy::next_judged(TrialId trial) const {
  const bool has_rules = !config_.trial_rules.empty() || !config_.sweep_rules.empty();
  if (has_rules || history_[trial].verdict != Verdict::proceed) return 0;
  return scheduler_->next_judged(trial);
}

bool Policy::stops_trial(TrialId trial, const Metrics& metrics) const {
  return meets(config_.trial_rules, trial, metrics);
}

}  // namespace hpsweep
