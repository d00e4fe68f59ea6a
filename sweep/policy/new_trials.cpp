#include "sweep/policy/new_trials.hpp"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/base/random.hpp"
#include "sweep/history/repeats.hpp"
#include "sweep/history/spaces.hpp"
#include "sweep/policy/search/points.hpp"

namespace hpsweep {

void NewTrials::observe(const Record& record) {
  if (const auto* created = std::get_if<Created>(&record)) {
    observe_created(created->trial);
  } else if (const auto* repeated = std::get_if<Repeated>(&record)) {
    if (repeated->repeat == 0) observe_created(repeated->trial);
  } else if (const auto* ask = std::get_if<Asked>(&record)) {
    if (!find_named(*history_[ask->trial].proposed, ask->name)) tell_searcher(ask->trial);
  } else if (const auto* reopened = std::get_if<Reopened>(&record)) {
    tell_searcher(reopened->trial);
  } else if (const auto* ended = std::get_if<Ended>(&record)) {
    if (history_[ended->trial].ended() || awaits_promotion(ended->trial))
      tell_searcher(ended->trial);
  } else if (std::holds_alternative<Changed>(record)) {
    tell_searcher_again();
  }
}

// The search service has observed each of its own suggestions already.
void NewTrials::observe_created(TrialId trial) {
  if (history_[trial].configuration != last_suggested_) tell_searcher(trial);
}

bool NewTrials::awaits_promotion(TrialId trial) const {
  return history_[trial].parked() && !config_.scheduler.changes_params;
}

void NewTrials::tell_searcher(TrialId trial) {
  const TrialRecord& record = history_[trial];
  if (config_.repeats == 1 && record.configuration == trial && record.earlier_repeat < 0) {
    TrialRecord told = record;
    // Most trials that await a promotion wait until the sweep's end, too late to learn from them.
    if (awaits_promotion(trial)) told.state = TrialState::stopped;
    if (told.state == TrialState::stopped) told.compared_at = judge_.common_progress(told);
    return queue_.observe(std::move(told));
  }
  // A searcher knows configurations, and takes each for one trial with its repeats' mean.
  const RepeatSummary sum = summarize_repeats(history_, record.configuration, config_.repeats);
  const TrialState end = sum.lost > 0 ? TrialState::failed : TrialState::completed;
  queue_.observe({.id = record.configuration,
                  .state = sum.complete ? end : TrialState::running,
                  .params = record.params,
                  .score = sum.score.mean,
                  .other_scores = sum.other_scores,
                  .added = record.added,
                  .inherited = record.inherited,
                  .short_of_epochs = record.short_of_epochs,
                  .proposed = record.proposed});
}

// A change comes at the start of a launch, so the search service has been told nothing yet.
void NewTrials::tell_searcher_again() {
  queue_ = {};
  for (TrialId trial = 0; trial < history_.size(); ++trial) {
    if (history_[trial].earlier_repeat < 0) tell_searcher(trial);
  }
}

void NewTrials::find_owed_repeats() {
  if (config_.repeats == 1) return;
  for (TrialId configuration = 0; configuration < history_.trials().configurations();
       ++configuration) {
    if (std::ssize(history_.trials().trials_of(configuration)) < config_.repeats)
      owed_repeats_.push_back(configuration);
  }
}

bool NewTrials::is_open() const {
  return history_.trials().configurations() < configuration_budget(config_, history_) &&
         !queue_.used_up();
}

bool NewTrials::remain() const {
  if (limit_ == Limit::goal || limit_ == Limit::budget) return false;
  return (limit_ == Limit::none && is_open()) || !owed_repeats_.empty() ||
         !history_.changes().queued_points().empty();
}

bool NewTrials::has_ready() const {
  return remain() && (queue_.has_ready() || !owed_repeats_.empty() ||
                      !history_.changes().queued_points().empty());
}

std::int64_t NewTrials::configurations_left() const {
  return remain() ? configuration_budget(config_, history_) - history_.trials().configurations()
                  : 0;
}

NewTrial NewTrials::take() {
  NewTrial next{.trial = history_.size(), .configuration = history_.trials().configurations()};
  if (owed_repeats_.empty()) {
    next.params = take_point();
    if (config_.seeds_by_repeat) next.repeat = 0;
    if (config_.repeats > 1) owed_repeats_.push_back(next.configuration);
    return next;
  }
  next.configuration = owed_repeats_.front();
  const auto earlier = history_.trials().trials_of(next.configuration);
  next.repeat = static_cast<int>(earlier.size());
  next.params = history_[earlier.front()].offered();
  if (*next.repeat + 1 >= config_.repeats) owed_repeats_.pop_front();
  return next;
}

Params NewTrials::take_point() {
  const TrialId configuration = history_.trials().configurations();
  if (history_.changes().queued_points().empty()) {
    last_suggested_ = configuration;
    return queue_.take(configuration);
  }
  queue_.pass(configuration);
  const Space space = space_in_force(config_, history_);
  return space.with_derived(
      allowed_point_near(history_.changes().queued_points().front(), space,
                         Random(config_.seed).fork("added").fork(configuration)));
}

void NewTrials::request_suggestions(int trials) {
  if (!remain()) return;
  const std::int64_t wanted = (trials + config_.repeats - 1) / config_.repeats;
  const std::int64_t open = configurations_left() - std::ssize(history_.changes().queued_points());
  queue_.want(history_.trials().configurations(), static_cast<int>(std::min(wanted, open)));
}

std::optional<SearchRequest> NewTrials::take_search_request() {
  // On one slot, the only news are those of the trial that is being judged. Without them, its
  // verdicts do not depend on how soon an outlook comes.
  const bool wants_outlook =
      scheduler_.has_news() && !awaits_outlook_ && (history_.jobs().slots() > 1 || !has_sent_news_);
  auto request = queue_.take_request(wants_outlook);
  if (auto news = request ? scheduler_.take_news() : std::nullopt) {
    request->news = queue_.renumbered(std::move(*news));
    has_sent_news_ = awaits_outlook_ = true;
  }
  for (const int group : request ? patience_.stagnant() : std::set<int>())
    request->stagnant_groups.push_back(history_.groups().all()[group]);
  const int version = history_.changes().asked().version();
  if (request && config_.space_grows && !config_.search.leaves_to_script &&
      std::exchange(sent_space_, version) != version)
    request->space = space_in_force(config_, history_);
  return request;
}

bool NewTrials::suggested(Suggested answer) {
  awaits_outlook_ = false;
  scheduler_.take(answer.outlook);
  return queue_.add(std::move(answer));
}

}  // namespace hpsweep
