#include "sweep/run/gauge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <climits>
#include <utility>
#include "core/base/text.hpp"
#include "core/base/value.hpp"

namespace hpsweep {

Gauge::Gauge(const Config& config, const Assignment& assignment)
    : config_(config),
      unit_(config.objective.progress),
      limit_(unit_.kind == Progress::Kind::epochs ? std::nullopt : unit_.limit(assignment.params)),
      extent_(assignment.extent),
      epoch_(assignment.resume_from ? assignment.resume_from->epoch : 0),
      trained_at_growth_(extent_.trained) {}

bool Gauge::can_measure(const Metrics& metrics) const {
  return unit_.kind != Progress::Kind::metric || find_named(metrics, unit_.name) != nullptr;
}

double Gauge::reported_progress(const EpochReport& row) const {
  const double* value = find_named(row.metrics, unit_.name);
  if (value == nullptr) {
    // A command's `epoch=` and a framework's epoch are no metrics.
    if (unit_.name == "epoch") return row.reach().trained;
    // A final evaluation or a function's result may well come without it.
    if (progress() > 0 || row.last || !find_named(row.metrics, config_.objective.metric))
      return progress();
    std::vector<std::string> names;
    for (const auto& metric : row.metrics) names.push_back(metric.first);
    const auto meant = nearest_word(unit_.name, names);
    throw Misfit(
        fmt::format("sweep.progress names {0}, but a trial has reported {1} without it; {2}",
                    unit_.name, first_line(join(names), 300),
                    meant ? fmt::format("did you mean {}?", *meant)
                          : "report it with the metric, or before it"),
        ExitStatus::bad_input);
  }
  if (!std::isfinite(*value) || *value < 0)
    fail("its {} is {}, but sweep.progress has to be a number from 0", unit_.name, *value);
  // A PBT copy takes over the donor's counter. Optuna's steps may come in any order.
  if (config_.scheduler.changes_params || config_.objective.returned)
    return std::max(*value, progress());
  // A command may say that it repeats epochs.
  if (*value < progress() && row.epoch > epoch_) {
    fail(
        "its {0} went back from {1} to {2}, but sweep.progress may only grow; count it over the "
        "whole trial, and after a resume go on from trial.progress or from your checkpoint",
        unit_.name, progress(), *value);
  }
  return *value;
}

bool Gauge::next_may_be_last(std::optional<int> epochs) const {
  constexpr double strides = 1.5;  // They vary.
  return extent_.trained + strides * (extent_.trained - before_.trained) >=
             epochs.value_or(INT_MAX) ||
         progress() + strides * (progress() - before_.progress) >= limit_.value_or(INFINITY);
}

void Gauge::measure(EpochReport& row, bool ends_by_progress) {
  constexpr int most_idle_epochs = 100, most_silent_epochs = 100'000;
  Extent extent = row.reach();
  if (unit_.kind == Progress::Kind::seconds) extent.progress = progress() + row.seconds;
  if (unit_.kind == Progress::Kind::metric) extent.progress = reported_progress(row);
  if (unit_.kind != Progress::Kind::epochs) row.steps.reset();

  if (extent.progress > progress()) trained_at_growth_ = extent.trained;
  // A PBT copy may have to catch up with its own earlier progress.
  const int most = can_measure(row.metrics) && !config_.scheduler.changes_params
                       ? most_idle_epochs
                       : most_silent_epochs;
  if (ends_by_progress && extent.trained - trained_at_growth_ > most) {
    fail(
        "its {0} has stayed at {1} for {2}, so it would never reach sweep.max_progress; report a "
        "{0} that grows",
        unit_.name, progress(), count_of(most, "epoch"));
  }
  before_ = std::exchange(extent_, extent);
  epoch_ = row.epoch;
  const bool is_counted =
      unit_.kind == Progress::Kind::epochs && extent == Extent::counted(row.epoch);
  row.extent = is_counted ? std::nullopt : std::optional(extent);
  row.last = row.last || extent.progress >= limit_.value_or(INFINITY);
}

}  // namespace hpsweep
