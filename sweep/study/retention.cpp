#include "sweep/study/retention.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "sweep/history/fair_order.hpp"

namespace hpsweep {
namespace {

// A metric that the trial's latest row lacks may still come, from the code after its report.
bool has_all_metrics(const History& history, const TrialRecord& trial) {
  if (history.objective().scalar() || trial.rows.empty()) return true;
  const Metrics latest = history.scores().metrics_of(trial.rows.back());
  return std::ranges::all_of(history.objective().other_metrics(), [&](const std::string& metric) {
    return find_named(latest, metric) != nullptr;
  });
}

}  // namespace

bool Retention::may_stand_ahead(const TrialRecord& rival, const TrialRecord& trial) const {
  return rival.id != trial.id && rival.scored_checkpoint() &&
         history_.ranking().losses(rival).eligible();
}

bool Retention::stays_ahead(TrialId other, const TrialRecord& trial) const {
  const Objective& objective = history_.objective();
  const TrialRecord& rival = history_[other];
  if (!may_stand_ahead(rival, trial)) return false;
  if (!is_cut_short(objective, rival)) {
    const Merit theirs = history_.ranking().merit(rival), own = history_.ranking().merit(trial);
    const bool is_one_order = objective.others.empty() || own.lacks_folds;
    if (is_one_order ? theirs < own : dominates(theirs.losses, own.losses)) return true;
  }
  return objective.others.empty() ? beat(objective, rival, trial)
                                  : dominated(history_, rival, trial);
}

std::int64_t Retention::count_ahead(const TrialRecord& trial) const {
  std::int64_t count = 0;
  for (const Contest* contest : {&whole_, &cut_short_}) {
    for (const auto& [other, entry] : contest->entries())
      count += stays_ahead(other, trial) ? 1 : 0;
  }
  return count;
}

// Those cut short that the trial has beaten, although their scores are better than its own.
std::vector<Contest::Entry> Retention::overtaken_by(const TrialRecord& trial,
                                                    const Contest::Entry& entry) const {
  std::vector<Contest::Entry> overtaken;
  if (entry.only_fills_in) return overtaken;
  for (const auto& [other, theirs] : cut_short_.entries()) {
    if (other != trial.id && theirs < entry && outranks(history_, trial, history_[other]))
      overtaken.push_back(theirs);
  }
  return overtaken;
}

// With several metrics, a place goes to the front first.
bool Retention::is_out(std::int64_t ahead) const {
  return ahead >= (history_.objective().others.empty() ? config_.keep : 1);
}

bool Retention::would_keep(const TrialRecord& trial) const {
  if (whole_.size() + cut_short_.size() < config_.keep) return true;
  if (config_.keep == 0) return false;
  // A repeat's merit is not known until the others have ended.
  if (trial.repeat || !has_all_metrics(history_, trial)) return true;
  Contest::Entry entry{.merit = history_.ranking().merit(trial)};
  const bool is_short = is_cut_short(history_.objective(), trial);
  // The function returns its score only after its weights have been saved.
  const Scores::Results results = history_.scores().results();
  if (results == Scores::Results::other_values && !is_short) return true;
  if (results != Scores::Results::none) entry.merit.losses.first = trial.least_loss;
  entry.only_fills_in = !entry.merit.losses.eligible();
  if (!is_short) return whole_.would_keep(entry);
  const bool may_improve = entry.merit.losses < history_.ranking().losses(trial);
  return (cut_short_.would_keep(entry) || !overtaken_by(trial, entry).empty()) &&
         (may_improve ? whole_.would_keep(entry) : !is_out(count_ahead(trial)));
}

void Retention::enter(const TrialRecord& trial, const Merit& configuration) {
  const Contest::Entry entry{!trial.scored_checkpoint() || !configuration.losses.eligible(),
                             history_.ranking().merit(trial, configuration)};
  // Where all are kept, the counts would cost time for nothing.
  if (config_.keep >= most_trials) return whole_.enter(entry);
  for (auto& [other, ahead] : ahead_) ahead += stays_ahead(trial.id, history_[other]) ? 1 : 0;
  const bool may_fall = is_cut_short(history_.objective(), trial) && !entry.only_fills_in;
  if (may_fall) ahead_[trial.id] = count_ahead(trial);
  for (const Contest::Entry& other : overtaken_by(trial, entry))
    cut_short_.enter(
        {.merit = placed_behind(entry.merit, other.merit, history_[other.merit.trial].progress())});
  if (!may_fall) return whole_.enter(entry);
  Merit merit = entry.merit;
  for (const Contest* contest : {&whole_, &cut_short_}) {
    for (const auto& [other, theirs] : contest->entries()) {
      if (merit < theirs.merit && may_stand_ahead(history_[other], trial) &&
          outranks(history_, history_[other], trial))
        merit = placed_behind(theirs.merit, entry.merit, trial.progress());
    }
  }
  cut_short_.enter({.merit = std::move(merit)});
}

void Retention::settle(int group) {
  if (ahead_.empty()) return;
  const bool has_front = !history_.objective().others.empty();
  const std::vector<TrialId> front = has_front ? history_.pareto_front() : std::vector<TrialId>();
  std::vector<Merit> merits = fair_merits(history_);
  std::erase_if(merits, [&](const Merit& it) { return history_[it.trial].group != group; });
  const auto winner = std::ranges::min_element(merits);
  for (const Merit& merit : merits) {
    if (ahead_.erase(merit.trial) == 0) continue;
    cut_short_.withdraw(merit.trial);
    whole_.enter(
        {has_front && &merit != &*winner && std::ranges::count(front, merit.trial) == 0, merit});
  }
}

std::optional<TrialId> Retention::evict() {
  if (whole_.size() + cut_short_.size() <= config_.keep) return std::nullopt;
  const auto is_beyond_hope = [&](const auto& entry) { return is_out(entry.second); };
  const auto hopeless = std::ranges::find_if(ahead_, is_beyond_hope);
  const auto loser = hopeless != ahead_.end() ? hopeless->first : cut_short_.evict();
  if (!loser) return whole_.evict();
  cut_short_.withdraw(*loser);
  ahead_.erase(*loser);
  return loser;
}

}  // namespace hpsweep
