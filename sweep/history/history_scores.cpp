#include <algorithm>
#include <tuple>

#include "core/base/value.hpp"
#include "sweep/history/history.hpp"

// How a trial's rows become its scores, and which trials are the best.
namespace hpsweep {

std::vector<TrialId> History::best(std::size_t most) const {
  std::vector<std::tuple<bool, Losses, TrialId>> ranked;
  for (const auto& trial : trials_) {
    Losses losses = ranking_.losses(*trial);
    if (trial->state == TrialState::failed || !losses.eligible()) continue;
    ranked.emplace_back(ranking_.lacks_folds(*trial), std::move(losses), trial->id);
  }
  std::vector<TrialId> ids(std::min(most, ranked.size()));
  std::ranges::partial_sort(ranked, ranked.begin() + std::ssize(ids));
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = std::get<TrialId>(ranked[i]);
  return ids;
}

std::vector<TrialId> History::pareto_front() const {
  std::vector<TrialId> ranked;
  std::vector<Losses> losses;
  for (const TrialId id : best(trials_.size())) {
    const TrialRecord& trial = *trials_[id];
    if (!ranked.empty() && ranking_.lacks_folds(trial) &&
        !ranking_.lacks_folds(*trials_[ranked[0]]))
      break;
    Losses own = ranking_.losses(trial);
    if (!own.complete()) continue;
    ranked.push_back(id);
    losses.push_back(std::move(own));
  }
  std::vector<TrialId> front;
  for (const std::size_t index : undominated(losses)) front.push_back(ranked[index]);
  return front;
}

// Call it after score_epoch has been set.
void History::add_to_sums(TrialRecord& trial, const Row& row) const {
  const Objective& wanted = objective();
  if (wanted.scalar() && !wanted.mean) return;
  for (const auto& [index, value] : row.values) {
    const std::string& name = metric_names_[index];
    if (index != objective_index_ && std::ranges::count(other_metrics_, name) == 0) continue;
    const auto known = std::ranges::find(trial.sums, name, &MetricSum::metric);
    (known != trial.sums.end() ? *known : trial.sums.emplace_back(MetricSum{name})).add(value);
  }
  for (const MetricSum& sum : trial.sums) {
    const double score = wanted.mean ? sum.mean() : sum.latest;
    if (wanted.mean && sum.metric == wanted.metric) trial.score = score;
    if (std::ranges::count(other_metrics_, sum.metric) == 0) continue;
    // What is first measured after the best epoch, as a latency may be, counts for that epoch too.
    if (trial.score_epoch == row.epoch || !find_named(trial.other_scores, sum.metric))
      merge(trial.other_scores, {{sum.metric, score}});
  }
}

void History::score_row(TrialRecord& trial, const Row& row) const {
  const Objective& wanted = objective();
  const auto value = objective_in(row);
  trial.score_metric = objective_index_;
  if (!wanted.best_epoch ||
      (value && (!trial.score || wanted.loss(*value) < wanted.loss(*trial.score)))) {
    if (value) trial.score = value;
    // The last epoch's weights are the ones kept, even if that epoch was not measured.
    trial.score_epoch = row.epoch;
  }
  add_to_sums(trial, row);
}

void History::score_again(TrialRecord& trial) const {
  trial.score.reset();
  trial.score_epoch = 0;
  trial.other_scores.clear();
  trial.sums.clear();
  for (const Row& row : trial.rows) score_row(trial, row);
}

}  // namespace hpsweep
