#include "sweep/history/scores.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/error.hpp"
#include "core/base/value.hpp"
#include "sweep/history/curves.hpp"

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
  if (trial.epochs() >= record.epoch || !trial.result.empty()) {
    trial.result.clear();
    std::erase_if(trial.rows, [&](const Row& row) { return row.epoch >= record.epoch; });
    score_again(trial);
  }
  Row& row = trial.rows.emplace_back(Row{record.epoch, record.seconds});
  if (record.extent) row.extent = *record.extent;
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
    take_other_scores(trial, added.epoch);
    apply_result(trial);
  }
}

// A function that only repeats its last report says nothing against sweep.score or sweep.window.
void Scores::take_result(TrialRecord& trial, const Returned& record) {
  const double* score = find_named(record.metrics, objective().metric);
  if (!score || trial.rows.empty()) return;
  const auto has_score = [&](const Row& row) {
    const auto value = objective_in(row);
    return value && std::abs(*value - *score) <= 1e-6 * std::abs(*score);  // It may be a float.
  };
  const bool is_reported = std::ranges::any_of(trial.rows, has_score);
  results_ = std::max(results_, is_reported ? Results::reported_values : Results::other_values);
  if (has_score(trial.rows.back())) {
    Amended others{trial.id, trial.epochs(), record.metrics};
    std::erase_if(others.metrics, [&](const auto& it) { return it.first == objective().metric; });
    return amend_row(trial, others);
  }
  Row names;
  add_values(names, record.metrics);
  trial.result = record.metrics;
  apply_result(trial);
}

void Scores::apply_result(TrialRecord& trial) const {
  for (const auto& [name, value] : trial.result) {
    if (name == objective().metric) trial.score = value;
    if (std::ranges::count(other_metrics_, name) > 0) merge(trial.other_scores, {{name, value}});
  }
}

// What is first measured later, as a latency may be, counts for the earlier rows too.
Losses Scores::losses_of(const TrialRecord& trial, const Row& row) const {
  const int span = objective().mean ? trial.epochs() : objective().window;
  Metrics others = trial.other_scores;
  for (auto& [name, value] : others) {
    MetricSum sum;
    for (auto left = &row - trial.rows.data(); left >= 0 && sum.count < span; --left) {
      if (const auto earlier = trial.rows[left].value(metric_index_.at(name))) sum.add(*earlier);
    }
    if (sum.count > 0) value = sum.mean();
  }
  return ranking_.losses(row.judged, others);
}

std::optional<Losses> Scores::losses_at(const TrialRecord& trial, double progress) const {
  const auto around = rows_around(trial, progress);
  if (!around) return std::nullopt;
  return interpolate(losses_of(trial, *around->before), losses_of(trial, *around->after),
                     around->share);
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

void Scores::add_to_sums(TrialRecord& trial, const Row& row) const {
  if (objective().scalar() && !objective().averages()) return;
  for (const auto& [index, value] : row.values) {
    const std::string& name = metric_names_[index];
    if (index != objective_index_ && std::ranges::count(other_metrics_, name) == 0) continue;
    const auto known = std::ranges::find(trial.sums, name, &MetricSum::metric);
    (known != trial.sums.end() ? *known : trial.sums.emplace_back(MetricSum{name}))
        .add(value, objective().window);
  }
}

// Call it after score_epoch has been set.
void Scores::take_other_scores(TrialRecord& trial, int epoch) const {
  for (const MetricSum& sum : trial.sums) {
    if (std::ranges::count(other_metrics_, sum.metric) == 0) continue;
    // What is first measured after the best epoch, as a latency may be, counts for that epoch too.
    if (trial.score_epoch == epoch || !find_named(trial.other_scores, sum.metric))
      merge(trial.other_scores, {{sum.metric, ranking_.value_of(sum)}});
  }
}

void Scores::score_row(TrialRecord& trial, Row& row) const {
  const Objective& wanted = objective();
  row.judged = objective_in(row);
  trial.score_metric = objective_index_;
  add_to_sums(trial, row);
  bool replaces_score = !wanted.best_epoch;
  if (row.judged) {
    note_divergence(trial, row.epoch, *row.judged);
    if (wanted.averages()) {
      const MetricSum& sum = *std::ranges::find(trial.sums, wanted.metric, &MetricSum::metric);
      row.judged = ranking_.value_of(sum);
      // The mean of a window that is not yet full may be luck, so it does not stand as the best.
      replaces_score = replaces_score || sum.count <= wanted.window;
    }
    const double loss = wanted.loss(*row.judged);
    replaces_score = replaces_score || !trial.score || loss < wanted.loss(*trial.score);
    trial.least_loss = std::min(trial.least_loss, loss);
  }
  if (replaces_score) {
    if (row.judged) trial.score = row.judged;
    // The last epoch's weights are the ones kept, even if that epoch was not measured.
    trial.score_epoch = row.epoch;
  }
  take_other_scores(trial, row.epoch);
}

void Scores::score_again(TrialRecord& trial) const {
  trial.score.reset();
  trial.score_epoch = 0;
  trial.other_scores.clear();
  trial.sums.clear();
  trial.non_finite_since = 0;
  trial.has_been_finite = trial.has_gaps = false;
  trial.least_loss = INFINITY;
  for (Row& row : trial.rows) score_row(trial, row);
  apply_result(trial);
}

}  // namespace hpsweep
