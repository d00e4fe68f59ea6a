#include "sweep/analysis/progress.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "sweep/history/repeats.hpp"

namespace hpsweep {

std::vector<int> comparable_epochs(const History& history, std::size_t most) {
  std::map<int, std::int64_t> endings;
  bool any_stopped = false;
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    const bool stopped = trial.state == TrialState::stopped || trial.parked();
    if (!trial.score || (!stopped && trial.state != TrialState::completed)) continue;
    any_stopped = any_stopped || stopped;
    ++endings[trial.epochs()];
  }
  if (!any_stopped || !history.checkpoints().copies().empty()) return {};
  std::vector<int> epochs;
  epochs.reserve(endings.size());
  for (const auto& ending : endings) epochs.push_back(ending.first);
  // The last epoch stays, however few trials reached it.
  std::ranges::stable_sort(epochs, std::greater{}, [&](int epoch) {
    return std::pair(epoch == endings.rbegin()->first, endings.at(epoch));
  });
  epochs.resize(std::min(epochs.size(), most));
  std::ranges::sort(epochs);
  return epochs;
}

std::vector<Improvement> improvements(const History& history, int repeats,
                                      const std::vector<double>& ends) {
  std::vector<TrialId> order(history.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](TrialId id) { return ends[id]; });
  std::vector<Improvement> found;
  std::vector<int> repeats_seen(history.trials().configurations());
  Improvement now;
  double least = INFINITY;
  for (const TrialId id : order) {
    const TrialRecord& trial = history[id];
    now = {ends[id], now.trials + 1, now.trial_seconds + trial.seconds, trial.score.value_or(NAN)};
    Losses losses = history.ranking().losses(trial);
    if (repeats > 1) {
      if (++repeats_seen[trial.configuration] != repeats) continue;
      const RepeatSummary sum = summarize_repeats(history, trial.configuration, repeats);
      if (sum.lacks_folds || sum.lost > 0) continue;
      now.score = sum.score.mean;
      losses = history.ranking().losses(now.score, sum.other_scores);
    } else if (trial.state == TrialState::failed || history.ranking().lacks_folds(trial)) {
      continue;
    }
    if (!losses.eligible() || losses.first >= least) continue;
    least = losses.first;
    found.push_back(now);
  }
  return found;
}

}  // namespace hpsweep
