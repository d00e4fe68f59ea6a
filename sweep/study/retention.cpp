#include "sweep/study/retention.hpp"

#include <algorithm>
#include <cmath>

namespace hpsweep {
namespace {

// A metric that the trial's latest row lacks may still come, from the code after its report.
bool has_all_metrics(const History& history, const TrialRecord& trial) {
  if (history.objective().scalar() || trial.rows.empty()) return true;
  const Metrics latest = history.metrics_of(trial.rows.back());
  return std::ranges::all_of(history.objective().other_metrics(), [&](const std::string& metric) {
    return find_named(latest, metric) != nullptr;
  });
}

}  // namespace

bool copy_would_lose_score(const History& history, const TrialRecord& trial) {
  return history.objective().best_epoch && trial.copy_awaits() &&
         trial.score_epoch == trial.judged_epoch && !trial.scored_checkpoint();
}

Retention::Retention(const History& history, const Config& config)
    : history_(history),
      keep_(config.keep),
      keep_front_(config.keep_front),
      by_dominance_(!config.objective.others.empty() && config.keep < most_trials) {}

int Retention::count_dominance(const Standing& standing, int change) {
  int count = 0;
  if (!by_dominance_ || standing.tier != Tier::scored) return count;
  for (auto& [other, dominators] : dominators_) {
    if (other.tier != Tier::scored) break;
    if (dominates(standing.merit, other.merit)) dominators += change;
    if (dominates(other.merit, standing.merit)) ++count;
  }
  return count;
}

void Retention::withdraw(TrialId trial) {
  const auto entry = entered_.extract(trial);
  if (!entry) return;
  dominators_.erase(entry.mapped());
  count_dominance(entry.mapped(), -1);
}

void Retention::enter(const TrialRecord& trial, Losses merit) {
  withdraw(trial.id);
  const Ranking& ranking = history_.ranking();
  const Tier tier = trial.state == TrialState::failed ? Tier::failed
                    : !trial.scored_checkpoint()      ? Tier::lacks_scored_weights
                    : ranking.lacks_folds(trial)      ? Tier::lacks_folds
                                                      : Tier::scored;
  const Standing standing{tier, std::move(merit), trial.configuration, ranking.losses(trial),
                          trial.id};
  dominators_.emplace(standing, count_dominance(standing, 1));
  entered_.emplace(trial.id, standing);
}

bool Retention::would_keep(const TrialRecord& trial) const {
  if (std::ssize(dominators_) < keep_) return true;
  if (keep_ == 0) return false;
  // A repeat's standing is not known until the others have ended.
  if (trial.repeat || !has_all_metrics(history_, trial)) return true;
  const Losses losses = history_.ranking().losses(trial);
  const Standing standing{history_.ranking().lacks_folds(trial) ? Tier::lacks_folds : Tier::scored,
                          losses, trial.configuration, losses, trial.id};
  const Standing& last = dominators_.rbegin()->first;
  if (!by_dominance_ || standing.tier != Tier::scored || last.tier != Tier::scored)
    return standing < last;
  int own_dominators = 0, most_dominators = 0;
  for (const auto& [other, dominators] : dominators_) {
    if (dominates(other.merit, losses)) ++own_dominators;
    most_dominators = std::max(most_dominators, dominators);
  }
  return own_dominators <= most_dominators;
}

std::vector<std::string> Retention::unneeded(const TrialRecord& trial) const {
  if (trial.checkpoints.empty()) return {};
  const Checkpoint* latest = &trial.checkpoints.back();
  const Checkpoint* best = latest;
  if (history_.objective().best_epoch) {
    best = &*std::ranges::min_element(trial.checkpoints, {}, [&](const Checkpoint& checkpoint) {
      const Row* row = trial.row(checkpoint.epoch);
      const auto score = row ? history_.objective_in(*row) : std::nullopt;
      return std::pair(checkpoint.borrowed, history_.objective().loss(score.value_or(NAN)));
    });
  }
  const bool may_resume = !trial.ended() || trial.state == TrialState::failed;
  // If it is cut off before it has saved its best weights, it goes back to train them again.
  const Checkpoint* fallback =
      trial.checkpoints.size() > 1 && copy_would_lose_score(history_, trial) ? latest - 1 : latest;
  std::vector<std::string> files;
  for (const Checkpoint& checkpoint : trial.checkpoints) {
    if ((&checkpoint != best || best->borrowed) && !(may_resume && &checkpoint >= fallback))
      files.push_back(checkpoint.file);
  }
  return files;
}

// Of equals it takes the last, so the best trial by the first metric is the last to go.
std::optional<TrialId> Retention::least_wanted() const {
  const Standing& last = dominators_.rbegin()->first;
  if (!by_dominance_ || last.tier != Tier::scored || !last.merit.eligible()) return last.trial;
  const auto most_dominated =
      std::max_element(dominators_.rbegin(), dominators_.rend(),
                       [](const auto& a, const auto& b) { return a.second < b.second; });
  if (most_dominated->second > 0) return most_dominated->first.trial;
  if (keep_front_) return std::nullopt;
  std::vector<Losses> front;
  front.reserve(dominators_.size());
  for (const auto& entry : dominators_) front.push_back(entry.first.merit);
  const std::vector<std::size_t> place = places(front);
  const auto most_crowded = std::max_element(place.rbegin(), place.rend());
  return std::next(dominators_.rbegin(), most_crowded - place.rbegin())->first.trial;
}

std::optional<TrialId> Retention::evict() {
  const auto loser = std::ssize(dominators_) > keep_ ? least_wanted() : std::nullopt;
  if (loser) withdraw(*loser);
  return loser;
}

}  // namespace hpsweep
