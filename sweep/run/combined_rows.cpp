#include "sweep/run/combined_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "core/base/value.hpp"

namespace hpsweep {
namespace {

constexpr const char* combine_remedy =
    R"(set trial.combine = "mean" if every rank's value is real, or "first" if only rank 0's is)";

// What people report on a rank that has computed no value. NaN needs no guard, since a mean of NaN
// cannot be taken for a score.
bool looks_like_placeholder(double value) {
  return value == 0 || value == -1 || (std::abs(value) >= 999 && value == std::round(value));
}

}  // namespace

// A rank that has not replaced its value, when another has, has only the older one to give.
double CombinedRows::Column::mean() const {
  const Sample& newest = *std::ranges::max_element(samples, {}, &Sample::times);
  double sum = 0, count = 0;
  bool are_equal = true;  // A sum of equal values may be rounded.
  for (const Sample& sample : samples) {
    if (sample.times < newest.times) continue;
    sum += sample.value;
    ++count;
    are_equal = are_equal && sample.value == newest.value;
  }
  return are_equal ? newest.value : sum / count;
}

bool CombinedRows::Column::ranks_differ() const {
  const double newest = std::ranges::max_element(samples, {}, &Sample::times)->value, all = mean();
  const double tolerance = std::isfinite(newest) ? 1e-6 * std::abs(newest) : 0;
  return !std::isnan(newest) && all != newest && !(std::abs(all - newest) <= tolerance);
}

CombinedRows::CombinedRows(const Config& config, const StartRun& start)
    : config_(config), run_(start.run_id), resumed_names_(start.assignment.row_names) {
  const auto& from = start.assignment.resume_from;
  if (from && from->epoch > 0) rows_[0].report.epoch = from->epoch;
}

void CombinedRows::hold(EpochReport report) {
  put(0, ++count_, report.metrics, false);
  rows_[count_].report = std::move(report);
}

void CombinedRows::take_row(int rank, int row, const Metrics& metrics) {
  if (row <= released_) return void(late_rows_[rank].emplace_back(row, metrics));
  catch_up(rank);
  put(rank, row, metrics, false);
}

void CombinedRows::catch_up(int rank) {
  if (const auto late = late_rows_.extract(rank)) {
    for (const auto& [row, metrics] : late.mapped()) put(rank, row, metrics, false);
  }
}

void CombinedRows::take_addition(int rank, int row, const Metrics& metrics) {
  put(rank, row, metrics, true);
}

const CombinedRows::Column* CombinedRows::column_of(int row, const std::string& name) const {
  const auto found = rows_.find(row);
  if (found == rows_.end()) return nullptr;
  const auto column = std::ranges::find(found->second.columns, name, &Column::name);
  return column == found->second.columns.end() ? nullptr : &*column;
}

bool CombinedRows::has_from_training(int row, const std::string& name) const {
  const Column* column = column_of(row, name);
  return column ? !column->is_evaluation : row == 0 && std::ranges::count(resumed_names_, name) > 0;
}

void CombinedRows::take_evaluation(int rank, int row, Metrics metrics) {
  for (auto& metric : metrics) {
    // What rank 0 has kept for a next row, another rank may have added to this one.
    const Column* column = column_of(row, metric.first);
    const bool is_a_peers =
        rank == 0 && column && column->is_addition && column->samples.front().rank > 0;
    if (has_from_training(row, metric.first) && !is_a_peers) metric.first.insert(0, "final_");
  }
  put(rank, row, metrics, true);
  if (!rows_.contains(row)) return;
  for (Column& column : rows_[row].columns)
    column.is_evaluation = column.is_evaluation || find_named(metrics, column.name) != nullptr;
}

void CombinedRows::put(int rank, int row, const Metrics& metrics, bool is_addition) {
  const bool is_released = row <= released_;
  if (is_released && !rows_.contains(row)) return;
  Row& target = rows_[row];
  for (const auto& [name, value] : metrics) {
    auto column = std::ranges::find(target.columns, name, &Column::name);
    if (column == target.columns.end())
      column = target.columns.insert(column, {.name = name, .is_addition = is_addition});
    auto sample = std::ranges::lower_bound(column->samples, rank, {}, &Sample::rank);
    const bool is_first = sample == column->samples.end() || sample->rank != rank;
    if (name == config_.objective.metric && !config_.objective.returned) {
      // The first value stands, since it may have been judged.
      if (is_addition && (target.has_score || !is_first)) continue;
      target.has_score = !is_addition;
    }
    if (is_first) sample = column->samples.insert(sample, {rank, target.samples++});
    ++sample->times;
    sample->value = value;
    column->has_changed = true;
  }
  if (!is_released) return;
  target.is_corrected = target.is_corrected || !is_addition;
  if (changed_.empty() || changed_.back() != row) changed_.push_back(row);
}

void CombinedRows::refuse_placeholder(const Column& column) const {
  const std::vector<Sample>& samples = column.samples;
  const double other = samples.back().value;
  const auto is_same = [&](const Sample& sample) { return sample.value == other; };
  if (samples.size() < 2 || samples.front().rank != 0 || !looks_like_placeholder(other) ||
      looks_like_placeholder(samples.front().value) ||
      !std::all_of(samples.begin() + 1, samples.end(), is_same)) {
    return;
  }
  const Objective& objective = config_.objective;
  if (column.name != objective.metric &&
      std::ranges::count(objective.other_metrics(), column.name) == 0)
    return;
  fail(
      "its {} is {} on every rank but 0, which may be a placeholder that the mean must not "
      "include; "
      "{}, and pass --retry-failed",
      column.name, other, combine_remedy);
}

// Once for the sweep's metric, and once for all the others.
void CombinedRows::warn_of_mean(const Column& column) {
  bool& has_warned = column.name == config_.objective.metric ? has_warned_of_score_ : has_warned_;
  if (has_warned || !column.ranks_differ()) return;
  has_warned = true;
  warnings_.emplace_back(
      Warning{fmt::format("{} differs between a trial's ranks, so their mean is recorded; {}",
                          column.name, combine_remedy)});
}

Metrics CombinedRows::take_changes(Row& row) {
  // The tables' columns must not depend on which rank's message came first.
  std::ranges::sort(row.columns, {}, [](const Column& column) {
    return std::pair(column.samples.front().rank, column.samples.front().order);
  });
  Metrics metrics;
  for (Column& column : row.columns) {
    if (!std::exchange(column.has_changed, false)) continue;
    if (!config_.trial.combine) warn_of_mean(column);
    metrics.emplace_back(column.name, column.mean());
  }
  return metrics;
}

EpochReport CombinedRows::release() {
  Row& row = rows_.at(++released_);
  // Later in the training, a rank may well get an error rate of 0.
  const bool is_first_epoch = released_ == 1 && !rows_.contains(0);
  if (is_first_epoch && !config_.trial.combine) {
    for (const Column& column : row.columns) refuse_placeholder(column);
  }
  EpochReport report = std::move(row.report);
  report.metrics = take_changes(row);
  row.report = {.epoch = report.epoch};
  return report;
}

std::vector<ToCoordinator> CombinedRows::take_news() {
  std::vector<ToCoordinator> news;
  for (const int number : std::exchange(changed_, {})) {
    Row& row = rows_.at(number);
    Amend amendment{run_, row.report.epoch, take_changes(row),
                    std::exchange(row.is_corrected, false)};
    if (!amendment.metrics.empty()) news.emplace_back(std::move(amendment));
  }
  for (ToCoordinator& warning : std::exchange(warnings_, {})) news.push_back(std::move(warning));
  return news;
}

void CombinedRows::forget_before(int row) {
  // A rank that never reports would otherwise have all rows kept.
  constexpr int most_rows = 1000;
  const int first = std::clamp(row, released_ - most_rows, released_);
  if (changed_.empty()) rows_.erase(rows_.begin(), rows_.lower_bound(first));
}

bool CombinedRows::has_score() const {
  const std::string& metric = config_.objective.metric;
  return column_of(count_, metric) || has_from_training(count_, metric);
}

Metrics CombinedRows::mean_of(const std::map<int, Metrics>& results) const {
  const Column* scores = column_of(count_, config_.objective.metric);
  const auto score_of = [&](int rank) -> const Sample* {
    if (!scores) return nullptr;
    const auto sample = std::ranges::find(scores->samples, rank, &Sample::rank);
    return sample == scores->samples.end() ? nullptr : &*sample;
  };
  // A rank that reports no score has none to return either, but only an initial value like
  // infinity.
  const bool any_has_scored = std::ranges::any_of(results, [&](const auto& result) {
    return score_of(result.first) && find_named(result.second, config_.objective.metric);
  });
  std::vector<Column> columns;
  for (const auto& [rank, metrics] : results) {
    for (const auto& [name, value] : metrics) {
      if (name == config_.objective.metric && any_has_scored && !score_of(rank)) continue;
      const auto known = std::ranges::find(columns, name, &Column::name);
      (known != columns.end() ? *known : columns.emplace_back(Column{name}))
          .samples.push_back({.rank = rank, .value = value});
    }
  }
  // Some ranks may return their own last reports, of which the row has all ranks' mean.
  const auto repeats_report = [&](const Sample& sample) {
    const Sample* last = score_of(sample.rank);
    return last && std::abs(last->value - sample.value) <= 1e-6 * std::abs(sample.value);
  };
  Metrics means;
  for (const Column& column : columns) {
    const bool is_the_rows = scores && column.name == scores->name &&
                             std::ranges::all_of(column.samples, repeats_report);
    means.emplace_back(column.name, (is_the_rows ? *scores : column).mean());
  }
  return means;
}

}  // namespace hpsweep
