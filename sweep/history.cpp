#include "sweep/history.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

void advance_clock(TrialRecord& trial, double time) {
  if (trial.state == TrialState::running) trial.seconds += std::max(0.0, time - trial.last_seen);
  trial.last_seen = time;
}

// The name is later joined to a directory, and the file deleted. It is one of checkpoints/, or a
// path under the trial's own directory.
void check_file_name(TrialId trial, std::string_view name) {
  const std::string own_directory = fmt::format("trials/{}/", trial);
  const bool own = name.starts_with(own_directory);
  const auto parts = split(name.substr(own ? own_directory.size() : 0), '/');
  const auto is_odd = [](std::string_view part) {
    return part.empty() || part == "." || part == ".." || part.find('\0') != part.npos;
  };
  if (parts.empty() || (!own && parts.size() > 1) || std::ranges::any_of(parts, is_odd)) {
    fail("it names a file outside the checkpoints");
  }
}

void forget_checkpoint(TrialRecord& trial, const std::string& file) {
  std::erase_if(trial.checkpoints, [&](const Checkpoint& known) { return known.file == file; });
}

}  // namespace

std::string_view state_name(TrialState state) {
  constexpr std::array names{"running", "paused", "completed", "stopped", "failed"};
  return names[static_cast<int>(state)];
}

std::optional<double> Row::value(int metric) const {
  const auto found = std::ranges::find(values, metric, &std::pair<int, double>::first);
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

const Row* TrialRecord::row(int epoch) const {
  const auto found = std::ranges::lower_bound(rows, epoch, {}, &Row::epoch);
  return found != rows.end() && found->epoch == epoch ? &*found : nullptr;
}

const Checkpoint* TrialRecord::scored_checkpoint() const {
  const auto found = std::ranges::find(checkpoints, score_epoch, &Checkpoint::epoch);
  return found == checkpoints.end() ? nullptr : &*found;
}

void History::apply(const Record& record) {
  std::visit([this](const auto& held) { on(held); }, record);
}

std::int64_t History::count_ended() const {
  return size() - count(TrialState::running) - count(TrialState::paused);
}

Metrics History::metrics_of(const Row& row) const {
  Metrics metrics;
  for (const auto& [index, value] : row.values) metrics.emplace_back(metric_names_[index], value);
  return metrics;
}

Metrics History::latest_metrics(const TrialRecord& trial, int epoch) const {
  std::map<int, double> latest;
  for (auto left = trial.rows.size(); left > 0 && latest.size() < metric_names_.size(); --left) {
    const Row& row = trial.rows[left - 1];
    if (row.epoch <= epoch) latest.insert(row.values.begin(), row.values.end());
  }
  return metrics_of({.values = {latest.begin(), latest.end()}});
}

std::optional<double> History::objective_in(const Row& row) const {
  return row.value(objective_index_);
}

std::vector<TrialId> History::best(std::size_t most) const {
  std::vector<std::pair<double, TrialId>> ranked;
  for (const auto& trial : trials_) {
    if (trial->state == TrialState::failed || !trial->score || !std::isfinite(*trial->score))
      continue;
    ranked.emplace_back(objective_.loss(*trial->score), trial->id);
  }
  std::vector<TrialId> ids(std::min(most, ranked.size()));
  std::ranges::partial_sort(ranked, ranked.begin() + std::ssize(ids));
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = ranked[i].second;
  return ids;
}

TrialRecord& History::edit(TrialId trial) {
  if (trial < 0 || trial >= size()) fail("it names trial {}, which was never created", trial);
  auto& shared = trials_[trial];
  if (shared.use_count() > 1) shared = std::make_shared<TrialRecord>(*shared);
  return *shared;
}

void History::set_state(TrialRecord& trial, TrialState state) {
  if (state < TrialState::running || state > TrialState::failed) fail("it has an unknown state");
  --counts_[static_cast<int>(trial.state)];
  ++counts_[static_cast<int>(state)];
  trial.state = state;
  running_.erase(trial.id);
  if (state == TrialState::running) running_.insert(trial.id);
}

void History::add_values(Row& row, const Metrics& metrics) {
  const auto earlier = std::ssize(row.values);
  row.values.reserve(row.values.size() + metrics.size());
  for (const auto& [name, value] : metrics) {
    const auto [entry, is_new] = metric_index_.try_emplace(name, metric_names_.size());
    if (is_new) metric_names_.push_back(name);
    if (is_new && name == objective_.metric) objective_index_ = entry->second;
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

void History::score_row(TrialRecord& trial, const Row& row) const {
  const auto value = objective_in(row);
  if (objective_.best_epoch) {
    if (!value || (trial.score && objective_.loss(*value) >= objective_.loss(*trial.score))) return;
  }
  if (value) trial.score = value;
  // The last epoch's weights are the ones kept, even if that epoch was not measured.
  trial.score_epoch = row.epoch;
}

void History::score_again(TrialRecord& trial) const {
  trial.score.reset();
  trial.score_epoch = 0;
  for (const Row& row : trial.rows) score_row(trial, row);
}

void History::on(const Launched& record) {
  while (!running_.empty()) set_state(edit(*running_.begin()), TrialState::paused);
  last_launch_ = record;
  closed_.reset();
}

void History::on(const Created& record) {
  if (record.trial != size()) fail("it creates trial {} where {} is due", record.trial, size());
  trials_.push_back(
      std::make_shared<TrialRecord>(TrialRecord{.id = record.trial, .params = record.params}));
  ++counts_[static_cast<int>(TrialState::paused)];
}

void History::on(const Started& record) {
  TrialRecord& trial = edit(record.trial);
  advance_clock(trial, record.time);
  set_state(trial, TrialState::running);
  ++trial.runs;
}

void History::on(const Reported& record) {
  TrialRecord& trial = edit(record.trial);
  if (record.epoch < 1) fail("it reports epoch {}", record.epoch);
  advance_clock(trial, record.time);
  epochs_done_ += record.epoch - trial.epochs();
  if (trial.epochs() >= record.epoch) {
    std::erase_if(trial.rows, [&](const Row& row) { return row.epoch >= record.epoch; });
    score_again(trial);
  }
  Row& row = trial.rows.emplace_back(Row{record.epoch, record.seconds});
  add_values(row, record.metrics);
  score_row(trial, row);
  if (record.epoch > trial.judged_epoch) {
    trial.judged_epoch = record.epoch;
    trial.verdict = record.verdict;
  }
}

void History::on(const Amended& record) {
  TrialRecord& trial = edit(record.trial);
  const Row* row = trial.row(record.epoch);
  if (!row) fail("it amends epoch {}, which was never reported", record.epoch);
  add_values(const_cast<Row&>(*row), record.metrics);
  if (find_named(record.metrics, objective_.metric)) score_again(trial);
}

void History::on(const Concluded& record) {
  TrialRecord& trial = edit(record.trial);
  trial.judged_epoch = record.epoch;
  trial.verdict = record.verdict;
}

void History::on(const Saved& record) {
  check_file_name(record.trial, record.checkpoint.file);
  TrialRecord& trial = edit(record.trial);
  // Listed twice, a file that was written again would be released with its older self.
  forget_checkpoint(trial, record.checkpoint.file);
  trial.checkpoints.push_back(record.checkpoint);
  ++progress_;
}

void History::on(const Released& record) {
  check_file_name(record.trial, record.file);
  forget_checkpoint(edit(record.trial), record.file);
}

void History::on(const Ended& record) {
  TrialRecord& trial = edit(record.trial);
  advance_clock(trial, record.time);
  set_state(trial, record.state);
  if (!record.error.empty()) {
    ++trial.failures;
    trial.failed_run = trial.runs;
  }
  trial.error = record.state == TrialState::failed ? record.error : "";
  if (trial.ended() || !record.error.empty()) ++progress_;
}

void History::on(const Reopened& record) {
  TrialRecord& trial = edit(record.trial);
  set_state(trial, TrialState::paused);
  trial.failures = 0;
  trial.error.clear();
}

void History::on(const Closed& record) { closed_ = record; }

}  // namespace hpsweep
