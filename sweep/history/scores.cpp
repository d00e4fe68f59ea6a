#include "sweep/history/scores.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/error.hpp"
#include "core/base/value.hpp"

namespace hpsweep {
namespace {

void note_divergence(TrialRecord& trial, int epoch, double value) {
  if (std::isfinite(value)) {
    trial.has_gaps = trial.has_gaps || (trial.has_been_finite && trial.non_finite_since > 0);
    trial.has_been_finite = true;
    trial.non_finite_since = 0;
  } else if (trial.non_finite_since == 0) {
    trial.non_finite_since = epoch;
  }
}

void note_combining(TrialRecord& trial, const Metrics& metrics, const std::string& metric) {
  if (trial.ranks > 1 && (metric.empty() || find_named(metrics, metric)))
    trial.combined_ranks = true;
}

}  // namespace

void Scores::set_objective(Objective objective) {
  ranking_ = Ranking(std::move(objective));
  other_metrics_ = this->objective().other_metrics();
  const auto index = metric_index_.find(this->objective().metric);
  objective_index_ = index == metric_index_.end() ? -1 : index->second;
}

void Scores::add_row(TrialRecord& trial, const Reported& record) {
  if (trial.epochs() >= record.epoch) {
    std::erase_if(trial.rows, [&](const Row& row) { return row.epoch >= record.epoch; });
    score_again(trial);
  }
  Row& row = trial.rows.emplace_back(Row{record.epoch, record.seconds});
  add_values(row, record.metrics);
  note_combining(trial, record.metrics, objective().metric);
  score_row(trial, row);
}

void Scores::amend_row(TrialRecord& trial, const Amended& record) {
  const Row* row = trial.row(record.epoch);
  if (!row) fail("it amends epoch {}, which was never reported", record.epoch);
  const auto earlier = std::ssize(row->values);
  add_values(const_cast<Row&>(*row), record.metrics);
  note_combining(trial, record.metrics, objective().metric);
  const Row added{.epoch = row->epoch,
                  .values = {row->values.begin() + earlier, row->values.end()}};
  const auto is_amended = [&](const std::string& name) { return find_named(record.metrics, name); };
  const bool only_adds = row == &trial.rows.back() && added.values.size() == record.metrics.size();
  if (is_amended(objective().metric) ||
      (!only_adds && std::ranges::any_of(other_metrics_, is_amended))) {
    score_again(trial);
  } else if (only_adds) {
    // A trial may amend every epoch, so this case must not walk all its rows.
    add_to_sums(trial, added);
  }
}

Metrics Scores::metrics_of(const Row& row) const {
  Metrics metrics;
  for (const auto& [index, value] : row.values) metrics.emplace_back(metric_names_[index], value);
  return metrics;
}

Metrics Scores::latest_metrics(const TrialRecord& trial, int epoch) const {
  std::map<int, double> latest;
  for (auto left = trial.rows.size(); left > 0 && latest.size() < metric_names_.size(); --left) {
    const Row& row = trial.rows[left - 1];
    if (row.epoch <= epoch) latest.insert(row.values.begin(), row.values.end());
  }
  return metrics_of({.values = {latest.begin(), latest.end()}});
}

void Scores::add_values(Row& row, const Metrics& metrics) {
  const auto earlier = std::ssize(row.values);
  row.values.reserve(row.values.size() + metrics.size());
  for (const auto& [name, value] : metrics) {
    const auto [entry, is_new] = metric_index_.try_emplace(name, metric_names_.size());
    if (is_new) metric_names_.push_back(name);
    if (is_new && name == objective().metric) objective_index_ = entry->second;
    const auto end = row.values.begin() + earlier;
    const auto known =
        std::ranges::find(row.values.begin(), end, entry->second, &std::pair<int, double>::first);
    if (known != end) {
      known->second = value;
    } else {
      row.values.emplace_back(entry->second, value);
    }
  }
}

// Call it after score_epoch has been set.
void Scores::add_to_sums(TrialRecord& trial, const Row& row) const {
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

void Scores::score_row(TrialRecord& trial, const Row& row) const {
  const Objective& wanted = objective();
  const auto value = objective_in(row);
  trial.score_metric = objective_index_;
  if (value) note_divergence(trial, row.epoch, *value);
  if (!wanted.best_epoch ||
      (value && (!trial.score || wanted.loss(*value) < wanted.loss(*trial.score)))) {
    if (value) trial.score = value;
    // The last epoch's weights are the ones kept, even if that epoch was not measured.
    trial.score_epoch = row.epoch;
  }
  add_to_sums(trial, row);
}

void Scores::score_again(TrialRecord& trial) const {
  trial.score.reset();
  trial.score_epoch = 0;
  trial.other_scores.clear();
  trial.sums.clear();
  trial.non_finite_since = 0;
  trial.has_been_finite = trial.has_gaps = false;
  for (const Row& row : trial.rows) score_row(trial, row);
}

}  // namespace hpsweep
