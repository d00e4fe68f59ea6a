#include "sweep/run/epochs.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "sweep/run/gauge.hpp"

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

Epochs::Epochs(const Config& config, const StartRun& start, double now)
    : config_(config),
      run_(start.run_id),
      ranks_(start.assignment.ranks),
      limit_(max_epochs(config, start.assignment.params)),
      has_progress_limit_(config.objective.progress.limit(start.assignment.params).has_value()),
      resumed_epoch_(start.assignment.resume_from ? start.assignment.resume_from->epoch : 0),
      resumed_progress_(start.assignment.extent.progress),
      done_(resumed_epoch_),
      pass_(static_cast<int>(std::ceil(start.assignment.extent.trained))),
      done_before_pass_(done_),
      began_(now) {
  if (pass_ > 0) rows_per_pass_ = std::max(done_ / pass_, 1);
}

void Epochs::enter_loop(std::optional<int> count) {
  if (phase_ != Phase::own_loop) fail("it calls epochs() twice; a trial has one loop");
  if (count) limit_ = std::min(*count, limit_.value_or(*count));
  if (!limit_ && !has_progress_limit_) {
    if (config_.searches()) {
      throw Misfit(
          "the trial loops over epochs(), but nothing says for how long; set sweep.epochs or "
          "sweep.max_progress, or give the loop a count, as in trial.epochs(10, model=model)",
          ExitStatus::bad_input);
    }
    limit_ = 1;
  }
  phase_ = Phase::in_loop;
  done_before_pass_ = done_;
}

void Epochs::begin_iteration(Verdict verdict, double now) {
  // A report before the loop may have been taken for the only epoch.
  const bool is_premature = verdict == Verdict::complete && pass_ == 0 && resumed_epoch_ == 0;
  if (is_last_pass() || (ends_trial(verdict) && !is_premature)) return leave_loop();
  if (pass_has_row()) rows_per_pass_ = done_ - done_before_pass_;
  done_before_pass_ = done_;
  began_ = now;
  iteration_ = ++pass_;
}

bool Epochs::has_metric(const Metrics& metrics) const {
  const std::string& metric = config_.objective.metric;
  return metric.empty() ? is_own_loop() && !metrics.empty()
                        : find_named(metrics, metric) != nullptr;
}

// Of the row that these metrics would make.
const double* Epochs::progress_in(const Metrics& metrics) const {
  const Progress& unit = config_.objective.progress;
  if (unit.kind != Progress::Kind::metric) return nullptr;
  const double* progress = find_named(metrics, unit.name);
  return progress != nullptr ? progress : find_named(unsent_, unit.name);
}

bool Epochs::is_untrained(const Metrics& metrics, const Position& position) const {
  // Optuna counts steps from 0.
  if (iteration_ > 0 || config_.objective.returned) return false;
  if (position.place == Place::before_training || position.epoch == 0) return true;
  const double* progress =
      done_ > resumed_epoch_ || position.epoch ? nullptr : progress_in(metrics);
  return progress != nullptr && (*progress == 0 || *progress == resumed_progress_);
}

// Past its limit, a command or a plugin may be at its last epoch, since its first report was of the
// untrained model. Or it evaluates on the test set, which follows the last epoch with no training.
bool Epochs::has_trained_on(const Metrics& metrics, const Position& position, double now) const {
  const Entry& entry = config_.trial.entry;
  // A function's places are known. And ranks that wait for each other must not come to differ.
  if (entry.kind != Entry::Kind::command && (entry.kind != Entry::Kind::plugin || ranks_ > 1))
    return true;
  if (position.epoch) return *position.epoch != done_;
  if (const double* before = progress_in(latest_row_)) {
    const double* progress = progress_in(metrics);
    // Several episodes may end at one step.
    return progress != nullptr && (*progress > *before || config_.objective.window > 1);
  }
  // With trial.checkpoint, lines are held back until their saves are known.
  constexpr double least_telling_seconds = 0.05;
  const bool times_tell = done_ > resumed_epoch_ + 1 && latest_seconds_ > least_telling_seconds &&
                          entry.checkpoint.empty();
  return !times_tell || now - began_ > latest_seconds_ / 2;
}

// Training may end short of its limit, and a test set's evaluation then follows with the metric's
// name. Where every report so far has shown new progress, one that shows none is taken for that.
bool Epochs::lacks_new_progress(const Metrics& metrics) const {
  constexpr int most_evaluations = 1000;  // Past these, the counter is stuck, which Gauge reports.
  // Ranks that wait for each other must not come to differ.
  const bool decides_alone = ranks_ == 1 || config_.trial.entry.kind == Entry::Kind::command;
  if (!rows_show_progress_ || done_ < resumed_epoch_ + 2 || !is_own_loop() || !decides_alone ||
      config_.scheduler.changes_params || config_.objective.returned ||
      evaluations_ >= most_evaluations)
    return false;
  const double* progress = progress_in(metrics);
  return !progress || (*progress == shown_progress_ && config_.objective.window == 1);
}

Epochs::Kind Epochs::kind_of(const Metrics& metrics, const Position& position, Verdict verdict,
                             double now) const {
  if (phase_ == Phase::after_loop) return Kind::evaluation;
  if (position.place == Place::after_training && done_ > 0) {
    const double *now_at = progress_in(metrics), *before = progress_in(latest_row_);
    const bool has_trained = !ends_trial(verdict) && now_at && before && *now_at > *before;
    return has_trained ? Kind::epoch : Kind::evaluation;
  }
  const bool goes_to_its_end =
      verdict == Verdict::complete && position.place == Place::in_own_length;
  // The weights of the loop's pass are saved at its end, so its last report has to be the score.
  const bool is_over = ends_trial(verdict) && iteration_ == 0;
  if (!has_metric(metrics)) return is_over && !goes_to_its_end ? Kind::evaluation : Kind::addition;
  if (is_untrained(metrics, position)) return Kind::untrained;
  if (!is_over) return lacks_new_progress(metrics) ? Kind::evaluation : Kind::epoch;
  if (goes_to_its_end)
    return has_trained_on(metrics, position, now) ? Kind::epoch : Kind::evaluation;
  return is_own_loop() ? Kind::excess : Kind::evaluation;
}

// A result that was one more epoch would only be a part of a best or a mean.
bool Epochs::is_row(const Metrics& result, Verdict verdict) const {
  const Objective& objective = config_.objective;
  return done_ == 0 ||
         (has_metric(result) && is_own_loop() && !has_callback_ && !ends_trial(verdict) &&
          !objective.returned && !objective.best_epoch && !objective.averages());
}

// A pass that reports several times is taken to do so as often as the pass before it.
double Epochs::trained_at_row(const Position& position) const {
  if (phase_ == Phase::own_loop || pass_ == 0) return position.trained.value_or(done_);
  return pass_ - 1 + std::min(1.0, 1.0 * (done_ - done_before_pass_) / rows_per_pass_);
}

EpochReport Epochs::make_row(const Metrics& metrics, const Position& position, bool last,
                             double now) {
  check_metrics(metrics);
  const Progress& unit = config_.objective.progress;
  const double* shown =
      unit.kind == Progress::Kind::metric ? find_named(metrics, unit.name) : nullptr;
  rows_show_progress_ =
      rows_show_progress_ && shown && (*shown > shown_progress_ || config_.objective.window > 1);
  if (shown) shown_progress_ = *shown;
  evaluations_ = 0;
  has_callback_ = position.trained || position.steps;
  done_ = position.epoch.value_or(done_ + 1);
  latest_row_ = std::exchange(unsent_, {});
  merge(latest_row_, metrics);
  untrained_.clear();
  latest_seconds_ = now - std::exchange(began_, now);
  // A framework's fractions of an epoch add up to a hair less than a whole one.
  double trained = trained_at_row(position);
  if (!(trained >= 0 && trained <= 1e9)) fail("it has trained {} epochs", trained);
  if (std::abs(trained - std::round(trained)) < 1e-6) trained = std::round(trained);
  return {.epoch = done_,
          .seconds = latest_seconds_,
          .metrics = latest_row_,
          .last = last || (limit_ && trained >= *limit_),
          .extent = Extent{trained, trained},
          .steps = position.steps,
          .asks_verdict = position.asks_verdict};
}

std::optional<Note> Epochs::take_untrained(const Metrics& metrics, double now) {
  check_metrics(metrics);
  began_ = now;
  const auto is_of_this_moment = [&](const auto& metric) {
    return metric.first == config_.objective.metric ||
           metric.first == config_.objective.progress.name;
  };
  if (done_ == 0) merge(unsent_, metrics);
  std::erase_if(unsent_, is_of_this_moment);
  if (done_ > 0) return std::nullopt;
  merge(untrained_, metrics);
  Value::Table values;
  for (const auto& [name, value] : untrained_) values.push_back({name, {value}});
  return Note{run_, {{"untrained", {std::move(values)}}}};
}

// With no training after it, the untrained model's report was the trial's result after all.
Metrics Epochs::take_unsent() {
  Metrics metrics = std::exchange(untrained_, {});
  merge(metrics, std::exchange(unsent_, {}));
  return metrics;
}

// A loop of the trial's own does not show where an epoch begins. There, a metric that the latest
// row has already is taken for the next epoch's.
bool Epochs::belongs_to_latest_row(const Metrics& metrics) const {
  if (phase_ == Phase::in_loop) return iteration_ > 0 && pass_has_row();
  return !latest_row_.empty() && std::ranges::none_of(metrics, [&](const auto& metric) {
    return find_named(latest_row_, metric.first) != nullptr;
  });
}

std::optional<ToCoordinator> Epochs::add(const Metrics& metrics, Kind kind) {
  if (metrics.empty()) return std::nullopt;
  check_metrics(metrics);
  if (kind == Kind::evaluation) ++evaluations_;
  if (done_ > 0 && (kind == Kind::evaluation || belongs_to_latest_row(metrics))) {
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
