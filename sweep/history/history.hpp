#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "sweep/config/config.hpp"
#include "sweep/history/change_log.hpp"
#include "sweep/history/checkpoints.hpp"
#include "sweep/history/jobs.hpp"
#include "sweep/history/ranking.hpp"
#include "sweep/history/records.hpp"
#include "sweep/history/scores.hpp"
#include "sweep/history/trials.hpp"

namespace hpsweep {

// What a journal adds up to. It passes each record to the parts that the record concerns. A copy is
// a snapshot: it shares the trials until they change, so it is quick to take and another thread can
// read it. Destroy it on the thread that calls apply().
class History {
 public:
  explicit History(Objective objective) : scores_(std::move(objective)) {}

  // Throws Error on a record that cannot follow the earlier ones.
  void apply(const Record& record);
  // For a metric that was misspelt, and has been corrected.
  void set_objective(Objective objective);
  // Pauses the trials of a launch that was killed.
  void pause_running() { trials_.pause_running(); }

  [[nodiscard]] const Trials& trials() const { return trials_; }
  [[nodiscard]] const Scores& scores() const { return scores_; }
  [[nodiscard]] const Checkpoints& checkpoints() const { return checkpoints_; }
  [[nodiscard]] const Jobs& jobs() const { return jobs_; }
  [[nodiscard]] const ChangeLog& changes() const { return changes_; }

  [[nodiscard]] TrialId size() const { return trials_.size(); }
  [[nodiscard]] const TrialRecord& operator[](TrialId trial) const { return trials_[trial]; }
  [[nodiscard]] const Ranking& ranking() const { return scores_.ranking(); }
  [[nodiscard]] const Objective& objective() const { return ranking().objective(); }

  // In the order of their merits. None that failed, has no finite score or breaks a constraint.
  // Costs O(trials).
  [[nodiscard]] std::vector<TrialId> best(std::size_t most) const;
  // Those of best() that have all their metrics and that no other dominates, in the same order.
  [[nodiscard]] std::vector<TrialId> pareto_front() const;

  // FORWARD
  [[nodiscard]] auto count(TrialState state) const { return trials_.count(state); }
  [[nodiscard]] auto count_ended() const { return trials_.count_ended(); }
  [[nodiscard]] auto epochs_done() const { return trials_.epochs_done(); }
  [[nodiscard]] auto configurations() const { return trials_.configurations(); }
  [[nodiscard]] auto skipped_configurations() const { return trials_.skipped_configurations(); }
  [[nodiscard]] auto trials_of(TrialId id) const { return trials_.trials_of(id); }
  [[nodiscard]] const auto& running() const { return trials_.running(); }
  [[nodiscard]] const auto& note_names() const { return trials_.note_names(); }
  [[nodiscard]] const auto& gpu() const { return trials_.gpu(); }
  [[nodiscard]] const auto& metric_names() const { return scores_.metric_names(); }
  [[nodiscard]] auto metrics_of(const Row& row) const { return scores_.metrics_of(row); }
  [[nodiscard]] auto objective_in(const Row& row) const { return scores_.objective_in(row); }
  [[nodiscard]] auto latest_metrics(const TrialRecord& trial, int epoch) const {
    return scores_.latest_metrics(trial, epoch);
  }
  [[nodiscard]] const auto& copies() const { return checkpoints_.copies(); }
  [[nodiscard]] const auto& params_at(const TrialRecord& trial, int epoch) const {
    return checkpoints_.params_at(trial, epoch);
  }
  [[nodiscard]] bool has_changed() const { return changes_.has_changed(); }
  [[nodiscard]] auto accepted_config() const { return changes_.accepted_config(); }
  [[nodiscard]] auto unlisted() const { return changes_.unlisted(); }
  [[nodiscard]] auto added_trials() const { return changes_.added_trials(); }
  [[nodiscard]] const auto& queued_points() const { return changes_.queued_points(); }
  [[nodiscard]] bool has_taken(const std::string& name) const { return changes_.has_taken(name); }
  [[nodiscard]] const auto& asked() const { return changes_.asked(); }
  [[nodiscard]] auto progress() const { return jobs_.progress(); }
  [[nodiscard]] const auto& last_launch() const { return jobs_.last_launch(); }
  [[nodiscard]] const auto& stopping() const { return jobs_.stopping(); }
  [[nodiscard]] const auto& closed() const { return jobs_.closed(); }
  [[nodiscard]] const auto& findings() const { return jobs_.findings(); }
  [[nodiscard]] const auto& code_versions() const { return jobs_.code_versions(); }
  [[nodiscard]] const auto* code_of(const TrialRecord& trial) const { return jobs_.code_of(trial); }
  [[nodiscard]] auto latest_time() const { return jobs_.latest_time(); }
  [[nodiscard]] auto slot_seconds() const { return jobs_.slot_seconds(); }

 private:
  // A record that concerns one part alone.
  template <class OnePart>
  void on(const OnePart& record);

  void on(const Launched& record);
  void on(const Left& record);
  void on(const Closed& record);
  void on(const Stopping& record);
  void on(const Versioned& record);
  void on(const Changed& record);
  void on(const Created& record);
  void on(const Repeated& record);
  void on(const Started& record);
  void on(const Reported& record);
  void on(const Concluded& record);
  void on(const Saved& record);
  void on(const Copied& record);
  void on(const Ended& record);
  void on(const Killed& record);
  void on(const Adopted& record) { trials_.on(record, jobs_); }
  void on(const Amended& record) { scores_.amend_row(trials_.edit(record.trial), record); }
  void on(const Added& record) { changes_.on(record); }
  void on(const Asked& record) { changes_.on(record, trials_.edit(record.trial)); }
  void on(const Supplied& record) { ChangeLog::on(record, trials_.edit(record.trial)); }
  void on(const Released& record) { Checkpoints::on(record, trials_.edit(record.trial)); }
  void on(const Dropped& record) { checkpoints_.on(record, trials_.edit(record.trial)); }
  void on(const Pinned& record) { trials_.edit(record.trial); }  // Only checks the trial's number.

  Trials trials_;
  Scores scores_;
  Checkpoints checkpoints_;
  Jobs jobs_;
  ChangeLog changes_;
};

// How many skipped configurations are replaced. Without a limit, code that skips every trial would
// run until the job's time is up.
inline std::int64_t most_free_skips(const Config& config) { return 100 + 20 * config.trials; }

// sweep.trials, or a grid's points and the earlier configurations that are not among them. What
// `hpsweep add` has added comes on top.
std::int64_t planned_configurations(const Config& config, const History& history);
// Those, and one more for each configuration that was skipped.
std::int64_t configuration_budget(const Config& config, const History& history);
// How many trials the sweep is expected to have.
std::int64_t trial_budget(const Config& config, const History& history);

// The share of the sweep that is done: of its epochs if every trial trains them all, and otherwise
// of its trials.
double share_done(const Config& config, const History& history);

}  // namespace hpsweep
