#include "launcher/views/tensorboard.hpp"

#include <fcntl.h>

#include "core/base/duration.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/views/tfevents.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {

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
  for (TrialId trial = 0; !is_whole && trial < history.size(); ++trial) write_whole(history[trial]);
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
  for (const Row& row : trial.rows)
    bytes += tfevents::scalars(time += row.seconds, row.epoch, scalars_of(trial, row));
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

void TensorBoard::take(const Record& record) {
  if (const auto* report = std::get_if<Reported>(&record)) {
    const TrialRecord& trial = history_[report->trial];
    if (!open_.contains(trial.id)) return write_whole(trial);
    if (report->epoch <= open_[trial.id].epoch)
      append(trial.id, tfevents::restart(report->time, report->epoch));
    open_[trial.id].epoch = report->epoch;
    append(trial.id,
           tfevents::scalars(report->time, report->epoch, scalars_of(trial, trial.rows.back())));
  } else if (const auto* amended = std::get_if<Amended>(&record)) {
    if (!open_.contains(amended->trial)) return write_whole(history_[amended->trial]);
    append(amended->trial, tfevents::scalars(unix_seconds(), amended->epoch, amended->metrics));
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
