#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "sweep/config/config.hpp"
#include "sweep/history/change_log.hpp"
#include "sweep/history/checkpoints.hpp"
#include "sweep/history/groups.hpp"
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
  [[nodiscard]] const Groups& groups() const { return groups_; }
  [[nodiscard]] const Jobs& jobs() const { return jobs_; }
  [[nodiscard]] const ChangeLog& changes() const { return changes_; }

  [[nodiscard]] TrialId size() const { return trials_.size(); }
  [[nodiscard]] const TrialRecord& operator[](TrialId trial) const { return trials_[trial]; }
  [[nodiscard]] const Ranking& ranking() const { return scores_.ranking(); }
  [[nodiscard]] const Objective& objective() const { return ranking().objective(); }

  // In the order of fair_merits().
  [[nodiscard]] std::vector<TrialId> best(std::size_t most) const;
  // Those of best() that have all their metrics and that no other of their group dominates. One
  // that was cut short must not have been dominated at its own progress either.
  [[nodiscard]] std::vector<TrialId> pareto_front() const;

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
  void on(const Returned& record) { scores_.take_result(trials_.edit(record.trial), record); }
  void on(const Calibrated& record);
  void on(const Ticked& /*record*/) {}
  void on(const LackedSpace& record) { trials_.on(record); }
  void on(const Waited& record) { trials_.on(record); }
  void on(const Attribute& record) { trials_.edit(record.trial); }
  void on(const Curtailed& record) {
    trials_.edit(record.trial);
    changes_.on(record);
  }
  void on(const Added& record) { changes_.on(record); }
  void on(const Asked& record) { changes_.on(record, trials_.edit(record.trial)); }
  void on(const Supplied& record) { ChangeLog::on(record, trials_.edit(record.trial)); }
  void on(const Released& record) { Checkpoints::on(record, trials_.edit(record.trial)); }
  void on(const Dropped& record) { checkpoints_.on(record, trials_.edit(record.trial)); }
  void on(const Pinned& record) { trials_.edit(record.trial); }  // Only checks the trial's number.

  Trials trials_;
  Scores scores_;
  Checkpoints checkpoints_;
  Groups groups_;
  Jobs jobs_;
  ChangeLog changes_;
};

// The one that is in force, or null.
const Curtailed* curtailment(const Config& config, const History& history);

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

// How much of its limits a trial has trained at that extent, from 1 on if it has reached one.
// Nothing if it has no limit.
std::optional<double> share_of_limit(const Config& config, const Params& params, Extent extent);

// The share of the sweep's work that is done: of its training if every trial trains to its limit,
// and otherwise of its trials. The budget has its own share, in spending.hpp.
double share_done(const Config& config, const History& history);

}  // namespace hpsweep
