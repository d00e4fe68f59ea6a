#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sweep/history/records.hpp"

namespace hpsweep {

std::string_view state_name(TrialState state);

struct Row {
  int epoch = 0;
  double seconds = 0;
  std::vector<std::pair<int, double>> values;  // By index into Scores::metric_names().
  Extent extent = Extent::counted(epoch);
  // The sweep's metric as it was judged here: the mean so far, if the objective takes one.
  std::optional<double> judged;

  [[nodiscard]] std::optional<double> value(int metric) const;
  // Whether its progress is anything but the count of reports.
  [[nodiscard]] bool is_measured() const { return extent != Extent::counted(epoch); }
};

// What a trial has reported of one metric.
struct MetricSum {
  std::string metric;
  double latest = 0, sum = 0;
  int count = 0;
  std::vector<double> recent;  // The values in the window, if there is one.

  void add(double value, int window = 1);
  [[nodiscard]] double mean() const { return sum / count; }
  // The latest value, or the mean of the window. That passes over values that were not finite,
  // unless the latest is one.
  [[nodiscard]] double current() const;
};

// Weights that were trained on one number of ranks went on training on another.
struct Resize {
  int epoch = 0;  // The last one before the change.
  int from = 0, to = 0;
  bool operator==(const Resize&) const = default;
};

// All that the journal says of one trial.
struct TrialRecord {
  TrialId id = 0;
  TrialState state = TrialState::paused;
  Params params;  // Those now in force.
  std::vector<Row> rows;
  std::vector<Checkpoint> checkpoints;  // Oldest first.
  std::string error;
  bool lacks_metric = false;  // It has failed only because it never reported a metric.
  Params notes;
  bool skipped = false;  // Its reason is the note `skipped`.

  std::optional<double> score;  // Meaningless once it has failed.
  int score_epoch = 0;
  int score_metric = -1;         // The index by which its rows have the first metric.
  Metrics other_scores;          // Those of Objective::other_metrics() that it has reported.
  std::vector<MetricSum> sums;   // Of the objective's metrics. Empty if one value is the score.
  Metrics result;                // What its function has returned. It overrides the reports.
  double least_loss = INFINITY;  // Of its rows, as they were judged.
  int non_finite_since = 0;      // The epoch from which its first metric has been NaN or infinite.
  bool has_been_finite = false;
  bool has_gaps = false;  // That metric has been NaN between two numbers, so NaN means unmeasured.

  int runs = 0;      // How often it was started.
  int failures = 0;  // Since it was created or reopened.
  bool was_reopened = false;
  int failed_run = 0;             // The last run that failed.
  bool has_lacked_space = false;  // Since its latest checkpoint.
  int killed_run = 0;             // The last run that SIGKILL is known to have ended.
  int kills = 0;                  // Since its latest new epoch, or since it was reopened.
  double failed_seconds = 0;      // `seconds` at its last failure.
  double seconds = 0;             // In all its runs, up to its last sign of life.
  double loaded_seconds = 0;      // Each of them weighs as much as the run's `load`.
  double last_seen = 0;
  double least_gpu_share = 0;  // Since it ran out of memory with a smaller one.

  // Of its latest run.
  int slot = 0;
  int ranks = 0;
  double load = 1;  // As in Started.
  int job = -1;     // As an index into Jobs::all().
  int code = -1;    // As an index into Jobs::code_versions().
  int saves = 0;
  std::optional<TrialId> ancestor;  // That of the checkpoint from which it began.
  double seconds_before_run = 0;
  bool has_reported = false, asked_to_stop = false;
  bool cut_off = false;  // It was paused because its job fell silent, and may in fact go on.

  int judged_epoch = 0;                // Epochs up to this one have had their verdicts.
  Verdict verdict = Verdict::proceed;  // The one at judged_epoch.

  int group = 0;  // As an index into Groups::all().
  TrialId configuration = 0;
  std::optional<int> repeat;
  TrialId earlier_repeat = -1;

  std::vector<int> copies;  // Indices into Checkpoints::copies().
  Params first_params;      // If it has copies.

  std::vector<Resize> resizes;  // In the order of their epochs.
  bool combined_ranks = false;  // A run on several ranks has reported the sweep's metric.

  GpuUse gpu;

  bool added = false;            // Its point is from `hpsweep add`, and not from the searcher.
  bool inherited = false;        // Its configuration is from before the latest change.
  bool short_of_epochs = false;  // It completed before its limit was raised, and stayed so.
  // Once an Optuna objective has asked for a parameter: what the trial was created with.
  std::optional<Params> proposed;
  // Only as a searcher is told of a stopped trial: the progress at which others can be compared.
  std::optional<double> compared_at;

  // The parameters, with the proposed ones that it has yet to ask for.
  [[nodiscard]] Params offered() const;
  [[nodiscard]] int epochs() const { return rows.empty() ? 0 : rows.back().epoch; }
  [[nodiscard]] Extent extent() const { return rows.empty() ? Extent() : rows.back().extent; }
  [[nodiscard]] double progress() const { return extent().progress; }
  [[nodiscard]] bool is_measured() const { return !rows.empty() && rows.back().is_measured(); }
  // What counts towards trial.timeout: all its runs since it was created or last failed.
  [[nodiscard]] double attempt_seconds() const { return seconds - failed_seconds; }
  [[nodiscard]] bool ended() const {
    return state != TrialState::running && state != TrialState::paused;
  }
  // It has ended, and has no score.
  [[nodiscard]] bool is_lost() const { return state == TrialState::failed || (ended() && !score); }
  // It has been told to stop or complete, whether or not it has yet.
  [[nodiscard]] bool told_to_end() const { return ends_trial(verdict); }
  // It was told to end, and has trained up to the epoch at which it was told.
  [[nodiscard]] bool is_ending() const { return told_to_end() && epochs() >= judged_epoch; }
  [[nodiscard]] bool ran_its_course() const {
    return state == TrialState::completed || verdict == Verdict::complete;
  }
  [[nodiscard]] bool stopped_on_request() const {
    return state == TrialState::stopped && asked_to_stop;
  }
  // The scheduler has paused it, and it has a checkpoint to go on from.
  [[nodiscard]] bool parked() const {
    return state == TrialState::paused && verdict == Verdict::pause && !checkpoints.empty() &&
           checkpoints.back().epoch >= judged_epoch;
  }
  // PBT has paused it and given it a donor's checkpoint, from which it has yet to resume.
  [[nodiscard]] bool copy_awaits() const {
    return verdict == Verdict::pause && !checkpoints.empty() && checkpoints.back().borrowed &&
           checkpoints.back().epoch == judged_epoch;
  }
  // The only number of ranks on which it can go on, if its checkpoint binds it to one.
  [[nodiscard]] std::optional<int> bound_ranks() const {
    if (checkpoints.empty() || !checkpoints.back().needs_same_ranks) return std::nullopt;
    return checkpoints.back().ranks;
  }
  // Whether it saved that checkpoint after its training had diverged.
  [[nodiscard]] bool diverged_before(const Checkpoint& checkpoint) const {
    return non_finite_since > 0 && !has_gaps && !checkpoint.borrowed &&
           checkpoint.epoch >= non_finite_since;
  }
  [[nodiscard]] const Row* row(int epoch) const;
  // That of the last row up to the epoch, or else the count of epochs.
  [[nodiscard]] Extent extent_at(int epoch) const;
  // The checkpoint with the weights that earned the score.
  [[nodiscard]] const Checkpoint* scored_checkpoint() const;
};

// Replaces the value of that name, or adds it.
void set_named(Params& params, const std::string& name, const Value& value);

}  // namespace hpsweep
