#include "sweep/analysis/progress.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "sweep/history/curves.hpp"
#include "sweep/history/fair_order.hpp"
#include "sweep/history/repeats.hpp"

namespace hpsweep {

bool measures_progress(const History& history) {
  for (TrialId id = 0; id < history.size(); ++id) {
    if (history[id].is_measured()) return true;
  }
  return history.objective().progress.kind != Progress::Kind::epochs;
}

double total_progress(const History& history) {
  double sum = 0;
  for (TrialId id = 0; id < history.size(); ++id) sum += history[id].progress();
  return sum;
}

Ends merge_near_ends(const Ends& ends) {
  constexpr double near = 1.3;
  Ends merged;
  for (const auto& [progress, trials] : ends) {
    if (merged.empty() || progress >= near * merged.rbegin()->first) merged[progress];
    std::ranges::copy(trials, std::back_inserter(merged.rbegin()->second));
  }
  return merged;
}

std::vector<double> comparable_progress(const History& history, std::size_t most) {
  Ends ends;
  bool any_stopped = false;
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    const bool stopped = trial.state == TrialState::stopped || trial.parked();
    const Row* row = last_judged_row(trial);
    if (!row || !trial.score || (!stopped && trial.state != TrialState::completed)) continue;
    any_stopped = any_stopped || stopped;
    ends[row->extent.progress].push_back(id);
  }
  if (!any_stopped || !history.checkpoints().copies().empty()) return {};
  if (measures_progress(history)) ends = merge_near_ends(ends);
  std::vector<double> rungs;
  rungs.reserve(ends.size());
  for (const auto& end : ends) rungs.push_back(end.first);
  // The last one stays, however few trials reached it.
  std::ranges::stable_sort(rungs, std::greater{}, [&](double rung) {
    return std::pair(rung == ends.rbegin()->first, ends.at(rung).size());
  });
  rungs.resize(std::min(rungs.size(), most));
  std::ranges::sort(rungs);
  return rungs;
}

std::vector<Improvement> improvements(const History& history, int repeats,
                                      const std::vector<double>& ends) {
  std::vector<TrialId> order(history.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](TrialId id) { return ends[id]; });
  std::vector<Improvement> found;
  std::vector<int> repeats_seen(history.trials().configurations());
  std::vector<bool> was_beaten(history.size());
  for (const Merit& merit : fair_merits(history))
    was_beaten[merit.trial] = merit.behind.has_value();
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
    if (!losses.eligible() || losses.first >= least || was_beaten[id]) continue;
    least = losses.first;
    found.push_back(now);
  }
  return found;
}

}  // namespace hpsweep
