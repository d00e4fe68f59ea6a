#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sweep/history/ranking.hpp"
#include "sweep/history/trial_record.hpp"

namespace hpsweep {

// Numbers a sweep's metrics, and turns a trial's reports into its rows and its scores.
class Scores {
 public:
  explicit Scores(Objective objective)
      : ranking_(std::move(objective)), other_metrics_(ranking_.objective().other_metrics()) {}

  // Each trial must then be scored again.
  void set_objective(Objective objective);
  void add_row(TrialRecord& trial, const Reported& record);
  void amend_row(TrialRecord& trial, const Amended& record);
  void take_result(TrialRecord& trial, const Returned& record);
  void score_again(TrialRecord& trial) const;
  void on(const Calibrated& record) { steps_per_epoch_ = record.steps; }

  [[nodiscard]] const Ranking& ranking() const { return ranking_; }
  // In order of first appearance.
  [[nodiscard]] const std::vector<std::string>& metric_names() const { return metric_names_; }
  [[nodiscard]] Metrics metrics_of(const Row& row) const;
  // Each metric's latest value up to `epoch`.
  [[nodiscard]] Metrics latest_metrics(const TrialRecord& trial, int epoch) const;
  [[nodiscard]] std::optional<double> objective_in(const Row& row) const {
    return row.value(objective_index_);
  }
  // All the losses of a trial when it had got that far, or nothing if its rows do not span that.
  [[nodiscard]] std::optional<Losses> losses_at(const TrialRecord& trial, double progress) const;
  [[nodiscard]] std::optional<double> steps_per_epoch() const { return steps_per_epoch_; }

  // What the trials' functions have returned as their scores so far.
  enum class Results { none, reported_values, other_values };
  [[nodiscard]] Results results() const { return results_; }

 private:
  [[nodiscard]] const Objective& objective() const { return ranking_.objective(); }
  void add_values(Row& row, const Metrics& metrics);
  void add_to_sums(TrialRecord& trial, const Row& row) const;
  void take_other_scores(TrialRecord& trial, int epoch) const;
  void apply_result(TrialRecord& trial) const;
  void score_row(TrialRecord& trial, Row& row) const;
  [[nodiscard]] Losses losses_of(const TrialRecord& trial, const Row& row) const;

  Ranking ranking_;
  std::vector<std::string> other_metrics_, metric_names_;
  std::unordered_map<std::string, int> metric_index_;
  int objective_index_ = -1;
  std::optional<double> steps_per_epoch_;
  Results results_ = Results::none;
};

}  // namespace hpsweep
