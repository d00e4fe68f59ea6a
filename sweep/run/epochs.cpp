#include "sweep/run/epochs.hpp"

#include <algorithm>
#include <cstddef>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

void check_count(const Metrics& metrics) {
  constexpr std::size_t most_metrics = 1000;
  if (metrics.size() <= most_metrics) return;
  fail("a report has {}, past the limit of 1,000; report fewer",
       count_of(std::ssize(metrics), "metric"));
}

}  // namespace

void check_metrics(const Metrics& metrics) {
  constexpr std::size_t longest_name = 256;
  check_count(metrics);
  for (const auto& metric : metrics) {
    if (!metric.first.empty() && first_line(metric.first, longest_name) == metric.first) continue;
    fail("the metric name '{}' must be one line of 1 to {} printable characters",
         first_line(metric.first, 60), longest_name);
  }
}

void Epochs::enter_loop() {
  if (phase_ != Phase::own_loop) fail("it calls epochs() twice; a trial has one loop");
  phase_ = Phase::in_loop;
}

void Epochs::begin_iteration(double now) {
  if (done_ >= limit()) return leave_loop();
  began_ = now;
  iteration_ = done_ + 1;
}

std::optional<int> Epochs::limit() const {
  return phase_ == Phase::own_loop ? config_.epochs : config_.epochs.value_or(1);
}

Epochs::Kind Epochs::kind_of(const Metrics& metrics, bool last, Verdict verdict) const {
  const Objective& objective = config_.objective;
  const bool own_loop = phase_ == Phase::own_loop;
  const bool has_metric = objective.metric.empty()
                              ? own_loop && !metrics.empty()
                              : find_named(metrics, objective.metric) != nullptr;
  if (!has_metric || phase_ == Phase::after_loop) return Kind::addition;
  if (ends_trial(verdict)) return own_loop && !last ? Kind::excess : Kind::addition;
  // What an Optuna objective returns takes the place of its last report.
  return objective.returned && last && done_ > 0 ? Kind::addition : Kind::epoch;
}

EpochReport Epochs::make_row(const Metrics& metrics, std::optional<int> epoch, bool last,
                             double now) {
  check_metrics(metrics);
  done_ = epoch.value_or(done_ + 1);
  latest_row_ = std::exchange(unsent_, {});
  merge(latest_row_, metrics);
  latest_seconds_ = now - std::exchange(began_, now);
  const auto most = limit();
  return {.epoch = done_,
          .seconds = latest_seconds_,
          .metrics = latest_row_,
          .last = last || (most && done_ >= *most)};
}

// A loop of the trial's own does not show where an epoch begins. There, a metric that the latest
// row has already is taken for the next epoch's.
bool Epochs::belongs_to_latest_row(const Metrics& metrics, Verdict verdict) const {
  if (done_ == 0) return false;
  if (phase_ == Phase::in_loop) return iteration_ > 0 && done_ >= iteration_;
  if (phase_ == Phase::after_loop || verdict != Verdict::proceed) return true;
  return !latest_row_.empty() && std::ranges::none_of(metrics, [&](const auto& metric) {
    return find_named(latest_row_, metric.first) != nullptr;
  });
}

std::optional<ToCoordinator> Epochs::add(const Metrics& metrics, Verdict verdict) {
  if (metrics.empty()) return std::nullopt;
  check_metrics(metrics);
  if (belongs_to_latest_row(metrics, verdict)) {
    Amend amendment{run_, done_};
    merge(amendment.metrics, metrics);  // A name may have been given twice.
    merge(latest_row_, metrics);
    check_count(latest_row_);
    return amendment;
  }
  const auto known = std::ssize(unsent_);
  merge(unsent_, metrics);
  check_count(unsent_);
  // The sweep's metric may be misspelt, and then these names are the only hint.
  if (done_ > 0 || config_.objective.metric.empty() || std::ssize(unsent_) == known)
    return std::nullopt;
  EarlyMetrics early{run_};
  for (auto metric = unsent_.begin() + known; metric != unsent_.end(); ++metric)
    early.names.push_back(metric->first);
  return early;
}

}  // namespace hpsweep
