#include "sweep/study/retention.hpp"

#include <algorithm>
#include <cmath>

namespace hpsweep {

double Retention::loss(std::optional<double> score) const {
  return history_.objective().loss(score.value_or(NAN));
}

void Retention::withdraw(TrialId trial) {
  if (const auto entry = entered_.extract(trial)) places_.erase(entry.mapped());
}

void Retention::enter(const TrialRecord& trial, std::optional<double> merit) {
  withdraw(trial.id);
  const int tier = trial.state == TrialState::failed ? 2 : trial.scored_checkpoint() ? 0 : 1;
  places_.insert(entered_[trial.id] = {tier, loss(merit), loss(trial.score), trial.id});
}

bool Retention::would_keep(const TrialRecord& trial) const {
  if (std::ssize(places_) < keep_) return true;
  // A repeat's standing is not known until the others have ended.
  return keep_ > 0 && (trial.repeat || Standing{0, loss(trial.score), loss(trial.score), trial.id} <
                                           *places_.rbegin());
}

std::vector<std::string> Retention::unneeded(const TrialRecord& trial) const {
  if (trial.checkpoints.empty()) return {};
  const Checkpoint* latest = &trial.checkpoints.back();
  const Checkpoint* best = latest;
  if (history_.objective().best_epoch) {
    best = &*std::ranges::min_element(trial.checkpoints, {}, [&](const Checkpoint& checkpoint) {
      const Row* row = trial.row(checkpoint.epoch);
      return std::pair(checkpoint.borrowed, loss(row ? history_.objective_in(*row) : std::nullopt));
    });
  }
  const bool may_resume = !trial.ended() || trial.state == TrialState::failed;
  std::vector<std::string> files;
  for (const Checkpoint& checkpoint : trial.checkpoints) {
    if ((&checkpoint != best || best->borrowed) && !(may_resume && &checkpoint == latest))
      files.push_back(checkpoint.file);
  }
  return files;
}

std::optional<TrialId> Retention::evict() {
  if (std::ssize(places_) <= keep_) return std::nullopt;
  const TrialId worst = std::get<3>(*places_.rbegin());
  withdraw(worst);
  return worst;
}

}  // namespace hpsweep
