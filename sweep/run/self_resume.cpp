#include "sweep/run/self_resume.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/value.hpp"

namespace hpsweep {

int epoch_by_progress(const std::vector<EarlierRow>& earlier, double progress) {
  const auto row = std::find_if(earlier.rbegin(), earlier.rend(),
                                [&](const EarlierRow& it) { return it.progress < progress; });
  return row == earlier.rend() ? 1 : row->epoch + 1;
}

// Code that only reads a cache starts again, and its first value is then like the first of all.
// Code that goes back to an older save of its own repeats the value of a later row.
int epoch_by_value(const std::vector<EarlierRow>& earlier, double value) {
  const EarlierRow &first = earlier.front(), &last = earlier.back();
  if (value == first.value) return 1;
  const auto repeats = [&](const EarlierRow& it) { return it.value == value; };
  // A value that several rows have, as on a plateau, says nothing of its epoch.
  if (std::ranges::count_if(earlier, repeats) == 1)
    return std::ranges::find_if(earlier, repeats)->epoch;
  return std::abs(value - first.value) < std::abs(value - last.value) / 2 ? 1 : last.epoch + 1;
}

SelfResume::SelfResume(const Config& config, const Assignment& assignment)
    : config_(config),
      assignment_(assignment),
      // With trial.checkpoint, the files from which the command could continue have been deleted.
      is_undecided_(!assignment.resume_from && !assignment.earlier.empty() &&
                    config.trial.entry.checkpoint.empty()) {}

std::optional<double> SelfResume::progress_of(const Position& position) const {
  const Progress::Kind kind = config_.objective.progress.kind;
  if (kind == Progress::Kind::metric) return reported_progress_;
  return kind == Progress::Kind::epochs && !position.steps ? position.trained : std::nullopt;
}

Position SelfResume::place(const Metrics& metrics, Position position, bool has_read_leftovers) {
  if (!is_undecided_ && rows_to_own_end_ == 0) return position;
  const Objective& objective = config_.objective;
  if (const double* progress = find_named(metrics, objective.progress.name))
    reported_progress_ = *progress;
  const double* value = find_named(metrics, objective.metric);
  if (value == nullptr || position.place == Place::before_training) return position;
  if (!std::exchange(is_undecided_, false)) {
    --rows_to_own_end_;
    if (position.place == Place::unknown) position.place = Place::in_own_length;
    return position;
  }
  if (position.epoch) return position;
  const auto progress = progress_of(position);
  const int epoch = progress             ? epoch_by_progress(assignment_.earlier, *progress)
                    : has_read_leftovers ? epoch_by_value(assignment_.earlier, *value)
                                         : 1;
  if (epoch == 1) return position;
  position.epoch = epoch;
  if (progress) return position;
  // The number may be too high, so the code is not cut off before it has made a whole length.
  rows_to_own_end_ = max_epochs(config_, assignment_.params).value_or(1) - 1;
  warning_ = fmt::format(
      "a trial has continued by itself from files in its directory, so its epochs are numbered on "
      "from its last run, which is off if it had saved less often than it reports; {}, or report "
      "a step and name that in sweep.progress",
      config_.trial.entry.kind == Entry::Kind::command
          ? "name its checkpoint in trial.checkpoint, print epoch= with each metric"
          : "report each checkpoint and load trial.resume_from");
  return position;
}

}  // namespace hpsweep
