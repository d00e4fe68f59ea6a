#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sweep/config/progress.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {

// A metric, and which way is better.
struct Goal {
  std::string metric;
  bool maximize = false;

  // Lower is better. NaN and both infinities become +infinity.
  [[nodiscard]] double loss(double value) const;
};

// A rule such as `val_accuracy = ">= 0.95"`: a constraint, or a reason to stop.
struct Threshold {
  std::string metric, comparison;
  double threshold = 0;

  // How far the value is from meeting it, relative to the threshold. Up to 0 if the value meets it.
  [[nodiscard]] double excess(double value) const;
  [[nodiscard]] bool met_by(const Metrics& metrics) const;
  [[nodiscard]] std::string text() const;
};

// What makes one trial better than another. Ranking applies it.
struct Objective {
  std::string metric;  // The first, which gives the score. Empty only if one model is trained.
  bool maximize = false;
  bool best_epoch = false;  // Score the best epoch, not the last.
  bool mean = false;        // Score the mean of all epochs, which are folds.
  bool returned = false;    // Score what an Optuna objective returns, in place of its last report.
  std::vector<Goal> others;
  std::vector<Threshold> constraints;
  int window = 1;  // Each of these metrics is the mean of this many of its latest reports.
  Progress progress;
  std::vector<std::string> group_by;  // Only trials that agree in these parameters are compared.

  [[nodiscard]] double loss(double value) const { return Goal{{}, maximize}.loss(value); }
  // The first goal, and then the others.
  [[nodiscard]] std::vector<Goal> goals() const;
  // The metrics of the other goals and of the constraints, each once.
  [[nodiscard]] std::vector<std::string> other_metrics() const;
  // Whether a metric's value is a mean over several reports.
  [[nodiscard]] bool averages() const { return mean || window > 1; }
  // Whether the score alone says which trial is better.
  [[nodiscard]] bool scalar() const { return others.empty() && constraints.empty(); }
};

// Reads sweep.metric, mode, score, window and constraints. `compares` says that there are trials to
// compare.
Objective read_objective(const Document& document, Section& sweep, bool compares);

// Reads the table at `path`, whose keys are metrics, if it is there.
std::vector<Threshold> read_thresholds(const Document& document, const KeyPath& path);

}  // namespace hpsweep
