#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "sweep/config/config.hpp"
#include "sweep/history/asked_space.hpp"
#include "sweep/history/jobs.hpp"
#include "sweep/history/ranking.hpp"
#include "sweep/history/records.hpp"

namespace hpsweep {

std::string_view state_name(TrialState state);

struct Row {
  int epoch = 0;
  double seconds = 0;
  std::vector<std::pair<int, double>> values;  // By index into History::metric_names().

  [[nodiscard]] std::optional<double> value(int metric) const;
};

// Under PBT, a trial's change to a donor's weights and to new parameters.
struct Copy {
  TrialId trial = 0, donor = 0;
  int epoch = 0, donor_epoch = 0;
  int donor_copy = -1;  // The donor's own latest, as an index into History::copies().
  Params params;
};

// What a trial has reported of one metric.
struct MetricSum {
  std::string metric;
  double latest = 0, sum = 0;
  int count = 0;

  void add(double value) {
    latest = value;
    sum += value;
    ++count;
  }
  [[nodiscard]] double mean() const { return sum / count; }
};

struct TrialRecord {
  TrialId id = 0;
  TrialState state = TrialState::paused;
  Params params;  // Those now in force.
  std::vector<Row> rows;
  std::vector<Checkpoint> checkpoints;  // Oldest first.
  std::string error;
  Params notes;
  bool skipped = false;  // Its reason is the note `skipped`.

  std::optional<double> score;  // Meaningless once it has failed.
  int score_epoch = 0;
  int score_metric = -1;        // The index by which its rows have the first metric.
  Metrics other_scores;         // Those of Objective::other_metrics() that it has reported.
  std::vector<MetricSum> sums;  // Of the objective's metrics. Empty if one value is the score.

  int runs = 0;      // How often it was started.
  int failures = 0;  // Since it was created or reopened.
  bool was_reopened = false;
  int failed_run = 0;  // The last run that failed.
  int killed_run = 0;  // The last run that SIGKILL is known to have ended.
  double seconds = 0;  // In all its runs, up to its last sign of life.
  double last_seen = 0;

  // Of its latest run.
  int slot = 0;
  int job = -1;   // As an index into Jobs::all().
  int code = -1;  // As an index into History::code_versions().
  int saves = 0;
  double seconds_before_run = 0;
  bool has_reported = false, asked_to_stop = false;
  bool cut_off = false;  // It was paused because its job fell silent, and may in fact go on.

  int judged_epoch = 0;                // Epochs up to this one have had their verdicts.
  Verdict verdict = Verdict::proceed;  // The one at judged_epoch.

  TrialId configuration = 0;
  std::optional<int> repeat;
  TrialId earlier_repeat = -1;

  std::vector<int> copies;  // Indices into History::copies().
  Params first_params;      // If it has copies.

  GpuUse gpu;

  bool added = false;            // Its point is from `hpsweep add`, and not from the searcher.
  bool inherited = false;        // Its configuration is from before the latest change.
  bool short_of_epochs = false;  // It completed before sweep.epochs was raised, and stayed so.
  // Once an Optuna objective has asked for a parameter: what the trial was created with.
  std::optional<Params> proposed;

  // The parameters, with the proposed ones that it has yet to ask for.
  [[nodiscard]] Params offered() const;
  [[nodiscard]] int epochs() const { return rows.empty() ? 0 : rows.back().epoch; }
  [[nodiscard]] bool ended() const {
    return state != TrialState::running && state != TrialState::paused;
  }
  // It has been told to stop or complete, whether or not it has yet.
  [[nodiscard]] bool told_to_end() const {
    return verdict == Verdict::stop || verdict == Verdict::complete;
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
  [[nodiscard]] const Row* row(int epoch) const;
  // The checkpoint with the weights that earned the score.
  [[nodiscard]] const Checkpoint* scored_checkpoint() const;
};

// What a journal adds up to. A copy is a snapshot: it shares the trials until they change, so it
// is quick to take and another thread can read it. Destroy it on the thread that calls apply().
class History {
 public:
  explicit History(Objective objective);

  // Throws Error on a record that cannot follow the earlier ones.
  void apply(const Record& record);

  [[nodiscard]] const Ranking& ranking() const { return ranking_; }
  // For a metric that was misspelt, and has been corrected.
  void set_objective(Objective objective);

  [[nodiscard]] const Objective& objective() const { return ranking_.objective(); }
  [[nodiscard]] TrialId size() const { return static_cast<TrialId>(trials_.size()); }
  [[nodiscard]] const TrialRecord& operator[](TrialId trial) const { return *trials_[trial]; }
  [[nodiscard]] std::int64_t count(TrialState state) const {
    return counts_[static_cast<int>(state)];
  }
  [[nodiscard]] std::int64_t count_ended() const;
  [[nodiscard]] std::int64_t epochs_done() const { return epochs_done_; }
  // Grows with every step that a resume will not have to take again.
  [[nodiscard]] std::int64_t progress() const { return progress_; }

  // In order of first appearance.
  [[nodiscard]] const std::vector<std::string>& metric_names() const { return metric_names_; }
  [[nodiscard]] Metrics metrics_of(const Row& row) const;
  [[nodiscard]] const std::vector<std::string>& note_names() const { return note_names_; }
  // Each metric's latest value up to `epoch`.
  [[nodiscard]] Metrics latest_metrics(const TrialRecord& trial, int epoch) const;
  [[nodiscard]] std::optional<double> objective_in(const Row& row) const;

  [[nodiscard]] TrialId configurations() const {
    return static_cast<TrialId>(latest_repeats_.size());
  }
  // Those whose first trial was skipped.
  [[nodiscard]] TrialId skipped_configurations() const { return skipped_configurations_; }
  [[nodiscard]] std::vector<TrialId> trials_of(TrialId configuration) const;

  [[nodiscard]] const std::vector<std::shared_ptr<const Copy>>& copies() const { return copies_; }
  // The parameters with which the trial trained that epoch.
  [[nodiscard]] const Params& params_at(const TrialRecord& trial, int epoch) const;
  [[nodiscard]] bool is_shared(const std::string& file) const { return borrowers_.contains(file); }

  // Best first by the score, ties by the other metrics and then by number. None that failed, has no
  // finite score or breaks a constraint. Costs O(trials).
  [[nodiscard]] std::vector<TrialId> best(std::size_t most) const;
  // Those of best() that have all their metrics and that no other dominates, in the same order.
  [[nodiscard]] std::vector<TrialId> pareto_front() const;

  [[nodiscard]] bool has_changed() const { return has_changed_; }
  // The text of the first launch, or of the latest one that changed the sweep.
  [[nodiscard]] const std::string& accepted_config() const { return accepted_config_; }
  // Changed::unlisted, of the latest change.
  [[nodiscard]] std::int64_t unlisted() const { return unlisted_; }
  // These three tell what `hpsweep add` has asked for.
  [[nodiscard]] std::int64_t added_trials() const { return added_trials_; }
  [[nodiscard]] const std::deque<Params>& queued_points() const { return queued_points_; }
  [[nodiscard]] bool has_taken(const std::string& request) const {
    return requests_.contains(request);
  }
  [[nodiscard]] const AskedSpace& asked() const { return asked_; }

  [[nodiscard]] const std::optional<Launched>& last_launch() const { return last_launch_; }
  [[nodiscard]] const Jobs& jobs() const { return jobs_; }
  [[nodiscard]] const std::set<TrialId>& running() const { return running_; }
  // The latest request since the launch for all jobs to stop.
  [[nodiscard]] const std::optional<Stopping>& stopping() const { return stopping_; }
  [[nodiscard]] const std::vector<Found>& findings() const { return findings_; }
  // Of all trials.
  [[nodiscard]] const GpuUse& gpu() const { return gpu_; }
  // In order of first appearance.
  [[nodiscard]] const std::vector<CodeVersion>& code_versions() const { return code_versions_; }
  // Null if the release that ran the trial did not record that.
  [[nodiscard]] const CodeVersion* code_of(const TrialRecord& trial) const {
    return trial.code < 0 ? nullptr : &code_versions_[trial.code];
  }
  // The time of the latest record that has one.
  [[nodiscard]] double latest_time() const { return latest_time_; }
  // How long each slot of each job was there for up to latest_time(), summed.
  [[nodiscard]] double slot_seconds() const { return slot_seconds_; }
  // Pauses the trials of a launch that was killed.
  void pause_running();
  // Nothing if the last launch is still running, or was killed.
  [[nodiscard]] const std::optional<Closed>& closed() const { return closed_; }

 private:
  void on(const Launched& record);
  void on(const Created& record);
  void on(const Started& record);
  void on(const Reported& record);
  void on(const Amended& record);
  void on(const Concluded& record);
  void on(const Saved& record);
  void on(const Released& record);
  void on(const Ended& record);
  void on(const Reopened& record);
  void on(const Closed& record);
  void on(const Repeated& record);
  void on(const Dropped& record);
  void on(const Copied& record);
  void on(const Promoted& record);
  void on(const Killed& record);
  void on(const Noted& record);
  void on(const Skipped& record);
  void on(const Changed& record);
  void on(const Added& record);
  void on(const Asked& record);
  void on(const Supplied& record);
  void on(const Pinned& record) { edit(record.trial); }  // Only checks that the trial exists.
  void on(const Allocated& record) { jobs_.on(record); }
  void on(const Joined& record) { jobs_.on(record); }
  void on(const Led& record);
  void on(const Left& record);
  void on(const Adopted& record);
  void on(const Stopping& record);
  void on(const Versioned& record);
  void on(const Found& record) { findings_.push_back(record); }
  void on(const GpuUsed& record) {
    edit(record.trial).gpu.add(record.use);
    gpu_.add(record.use);
  }

  TrialRecord& create(TrialId trial, TrialId configuration, const Params& params);
  void set_origin(TrialRecord& trial);
  void undo_copies_from(TrialRecord& trial, int epoch) const;

  TrialRecord& edit(TrialId trial);
  void set_state(TrialRecord& trial, TrialState state);
  void give_up_cut_off_runs();
  void count_progress(const TrialRecord& trial);
  void add_values(Row& row, const Metrics& metrics);
  void add_to_sums(TrialRecord& trial, const Row& row) const;
  void score_row(TrialRecord& trial, const Row& row) const;
  void score_again(TrialRecord& trial) const;

  Ranking ranking_;
  std::vector<std::string> other_metrics_;
  std::vector<std::shared_ptr<TrialRecord>> trials_;
  std::vector<TrialId> latest_repeats_;  // By configuration.
  std::vector<std::shared_ptr<const Copy>> copies_;
  std::unordered_map<std::string, int> borrowers_;  // How many more than one trial hold a file.
  std::set<TrialId> running_;
  std::vector<TrialId> cut_off_;  // Since the launch. Some have run again.
  std::array<std::int64_t, 5> counts_{};
  std::int64_t epochs_done_ = 0, progress_ = 0;
  TrialId skipped_configurations_ = 0;
  std::vector<std::string> metric_names_, note_names_;
  std::unordered_map<std::string, int> metric_index_;
  int objective_index_ = -1;
  bool has_changed_ = false;
  std::string accepted_config_;
  std::int64_t unlisted_ = 0, added_trials_ = 0;
  std::deque<Params> queued_points_;
  std::set<std::string> requests_;
  AskedSpace asked_;
  std::optional<Launched> last_launch_;
  std::optional<Closed> closed_;
  std::optional<Stopping> stopping_;
  Jobs jobs_;
  std::vector<Found> findings_;
  GpuUse gpu_;
  std::vector<CodeVersion> code_versions_;
  double latest_time_ = 0, slot_seconds_ = 0;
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
