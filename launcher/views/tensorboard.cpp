#include "launcher/views/tensorboard.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/base/duration.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/views/tfevents.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

bool has_fraction(const Row& row) { return row.extent.progress != std::trunc(row.extent.progress); }

}  // namespace

bool event_files_are_whole(const Config& config, const History& history) {
  if (!config.tensorboard || !history.jobs().last_launch()) return false;
  const std::optional<Left>& left = history.jobs().latest_leader().left;
  std::error_code unknown;
  return left && left->state != JobEnd::failed && left->state != JobEnd::dead &&
         read_stored_config(history.jobs().last_launch()->config).tensorboard &&
         fs::exists(config.directory / layout::tensorboard, unknown);
}

TensorBoard::TensorBoard(const Config& config, const History& history, bool is_whole)
    : config_(config), history_(history) {
  for (TrialId trial = 0; trial < history.size(); ++trial)
    has_fractions_ = has_fractions_ || std::ranges::any_of(history[trial].rows, has_fraction);
  if (!is_whole) write_all();
}

std::int64_t TensorBoard::step_of(double progress) const {
  constexpr double last_step = 9e18;
  return std::llround(std::min(has_fractions_ ? 1000 * progress : progress, last_step));
}

// Under names of their own, since they are no part of the curves.
std::string TensorBoard::returned_event(const TrialRecord& trial, double time) const {
  Metrics metrics = trial.result;
  for (auto& metric : metrics) metric.first.insert(0, "returned/");
  return metrics.empty() ? "" : tfevents::scalars(time, step_of(trial.progress()), metrics);
}

void TensorBoard::write_all() {
  for (TrialId trial = 0; trial < history_.size(); ++trial) write_whole(history_[trial]);
}

Metrics TensorBoard::scalars_of(const TrialRecord& trial, const Row& row) const {
  Metrics metrics = history_.scores().metrics_of(row);
  if (!config_.scheduler.changes_params) return metrics;
  for (const auto& [name, value] : history_.checkpoints().params_at(trial, row.epoch)) {
    if (const auto number = as_number(value)) metrics.emplace_back("params/" + name, *number);
  }
  return metrics;
}

// Writes the trial's events to a new file, since a TensorBoard that is watching would not read the
// old one again. The old file is emptied and not deleted, since TensorBoard never gets past a file
// that has gone.
void TensorBoard::write_whole(const TrialRecord& trial) {
  double time = trial.last_seen;
  for (const Row& row : trial.rows) time -= row.seconds;
  std::string bytes = tfevents::file_start(time) + tfevents::restart(time, 0) +
                      tfevents::session_start(time, trial.params);
  for (const Row& row : trial.rows) {
    bytes += tfevents::scalars(time += row.seconds, step_of(row.extent.progress),
                               scalars_of(trial, row));
  }
  bytes += returned_event(trial, time);
  const fs::path path = config_.directory / layout::tensorboard / std::to_string(trial.id) /
                        fmt::format("events.out.tfevents.{:.6f}", unix_seconds());
  if (trial.ended()) {
    bytes += tfevents::session_end(time, trial.state == TrialState::failed);
  } else {
    open_[trial.id] = {path, trial.epochs()};
  }
  writer_.post([path, bytes = std::move(bytes)] {
    make_directories(path.parent_path());
    std::error_code gone;
    for (const fs::path& earlier : list_directory(path.parent_path())) {
      if (earlier.filename().string().starts_with("events.out.tfevents."))
        fs::resize_file(earlier, 0, gone);
    }
    File(path, O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
  });
}

void TensorBoard::append(TrialId trial, std::string bytes) {
  writer_.post([path = open_.at(trial).path, bytes = std::move(bytes)] {
    File(path, O_WRONLY | O_APPEND).write(bytes);
  });
}

void TensorBoard::take_report(const Reported& report) {
  const TrialRecord& trial = history_[report.trial];
  const Row* row = trial.row(report.epoch);
  if (!row) return;  // A later record has replaced it.
  if (has_fraction(*row) && !std::exchange(has_fractions_, true)) return write_all();
  if (!open_.contains(trial.id)) return write_whole(trial);
  const Row* first = row;
  std::string bytes;
  if (report.epoch <= std::exchange(open_[trial.id].epoch, report.epoch)) {
    // The reader must forget all steps after the row before. If that row has this one's step, it is
    // forgotten too, and written again.
    std::int64_t from = step_of(row->extent.progress);
    if (row != trial.rows.data())
      from = std::min(from, step_of(std::prev(row)->extent.progress) + 1);
    while (first != trial.rows.data() && step_of(std::prev(first)->extent.progress) >= from)
      --first;
    bytes = tfevents::restart(report.time, row == trial.rows.data() ? 0 : from);
  }
  for (; first <= row; ++first) {
    bytes +=
        tfevents::scalars(report.time, step_of(first->extent.progress), scalars_of(trial, *first));
  }
  append(trial.id, std::move(bytes));
}

void TensorBoard::take(const Record& record) {
  if (const auto* report = std::get_if<Reported>(&record)) {
    take_report(*report);
  } else if (const auto* amended = std::get_if<Amended>(&record)) {
    const TrialRecord& trial = history_[amended->trial];
    if (!open_.contains(trial.id)) return write_whole(trial);
    append(trial.id,
           tfevents::scalars(unix_seconds(), step_of(trial.extent_at(amended->epoch).progress),
                             amended->metrics));
  } else if (const auto* returned = std::get_if<Returned>(&record)) {
    const TrialRecord& trial = history_[returned->trial];
    // A result that repeats the last score has added its other metrics to the last row.
    const bool has_amended = trial.result.empty() && returned->metrics.size() > 1;
    if (!open_.contains(trial.id) || has_amended) return write_whole(trial);
    append(trial.id, returned_event(trial, unix_seconds()));
  } else if (const auto* ended = std::get_if<Ended>(&record);
             ended && ended->state != TrialState::paused) {
    const TrialRecord& trial = history_[ended->trial];
    if (open_.contains(trial.id) && trial.copies.empty()) {
      append(trial.id, tfevents::session_end(ended->time, ended->state == TrialState::failed));
    } else {
      write_whole(trial);
    }
    open_.erase(trial.id);
  }
}

}  // namespace hpsweep
