#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include <algorithm>
#include "sweep/policy/schedule/scheduler.hpp"
#include "tests/sweep/simulator/disk.hpp"
#include "tests/sweep/simulator/scenario.hpp"
#include "tests/sweep/simulator/tally.hpp"

namespace hpsweep::simulator {

// What the simulation has done to the sweep, and so may show in the journal.
struct Mischief {
  using Run = std::pair<TrialId, int>;

  std::set<Run> faults;      // The run has earned a failure.
  std::set<Run> restarts;    // One of its ranks has given it up, wherever the others had got to.
  std::set<Run> late_peers;  // Rank 0 may not have waited for another rank's first report.
  std::set<TrialId> stop_requests;
  std::set<TrialId> abandoned_loops;  // By an exception, after which nothing may be saved.
  std::set<TrialId> non_savers;       // That have begun.
  std::set<std::string> damaged_files;
  // A trial may be paused with epochs that it has not saved: anywhere until the next launch, or in
  // one of these jobs.
  bool may_lose_epochs = false;
  std::set<std::string> jobs_that_may_lose_epochs;
};

// What the auditor knows of a trial.
struct Account {
  struct Epoch {
    Verdict verdict = Verdict::proceed;  // The first that it got.
    int run = 0;                         // That reported it last.
    Metrics metrics;
  };

  TrialState state = TrialState::paused;
  std::vector<Checkpoint> checkpoints;
  std::vector<Epoch> epochs;   // All that it has ever reached.
  std::vector<Origin> starts;  // By run: the state that it is to begin with.
  std::vector<int> ranks;      // By run.
  int group = 0, size = 0;     // Its width, if sweep.group_by or trial.ranks names that.
  double gpu_share = 0;        // If it has been enlarged.
  int rows = 0;                // The epoch of its latest report.
  int reported = 0;            // The same, but 0 until its latest run reports.
  bool is_repeat = false, skipped = false;
  bool is_at_old_limit = false;  // It has not gone on since the limit was raised.
  bool is_told_to_stop = false;  // As the budget ends.
  bool ended_unsaved = false;    // It had a reason to end without saving its weights.
  bool predates_edit = false;    // Of a setting that decides which weights are kept.
  std::string job;               // Of its latest run.

  [[nodiscard]] int runs() const { return static_cast<int>(starts.size()); }
  [[nodiscard]] bool ended() const { return state > TrialState::paused; }
  // 0 if any will do.
  [[nodiscard]] int needed_size() const {
    return !checkpoints.empty() && checkpoints.back().needs_same_ranks ? checkpoints.back().ranks
                                                                       : size;
  }
  // `sizes` is empty for any.
  [[nodiscard]] bool fits(const std::vector<int>& sizes) const {
    return sizes.empty() || needed_size() == 0 || std::ranges::count(sizes, needed_size()) > 0;
  }
  [[nodiscard]] Verdict verdict() const {
    return epochs.empty() ? Verdict::proceed : epochs.back().verdict;
  }
  [[nodiscard]] bool parked() const {
    return verdict() == Verdict::pause && !checkpoints.empty() &&
           checkpoints.back().epoch == std::ssize(epochs);
  }
};

// Follows the journal's records with books of its own, so that it does not share the mistakes of
// the code that it checks. A copy holds the books as they are at that record.
class Auditor {
 public:
  Auditor(const Config& config, const Config& ungrouped, const Disk& disk, Mischief& mischief,
          Tally& tally);

  void see(const Record& record);
  // The user has edited the config, which was `before`.
  void note_edit(const Config& before);
  // For a copy that takes the auditor's place, after the journal has lost its end.
  void make_scheduler();
  // With the state that a rank has when it begins to train.
  void check_start(TrialId trial, int run, int position, const State& state) const;

  [[nodiscard]] const std::vector<Account>& accounts() const { return trials_; }
  [[nodiscard]] std::set<std::string> jobs() const;
  // For slots of those numbers of ranks, or else for any.
  [[nodiscard]] bool work_waits(const std::vector<int>& sizes = {}) const;
  // The size that a trial needed when a job last closed the sweep for that reason.
  [[nodiscard]] std::optional<int> awaited_size() const { return awaited_size_; }
  [[nodiscard]] bool goal_met() const { return goal_met_; }
  [[nodiscard]] bool any_reopened() const { return any_reopened_; }
  [[nodiscard]] bool has_taken(const std::string& request) const {
    return requests_.contains(request);
  }
  [[nodiscard]] bool was_journalled(const std::string& file) const {
    return origins_.contains(file);
  }

 private:
  struct Observation {
    TrialId trial = 0;
    int epoch = 0;
    Losses losses;
  };

  void on(const auto& /*record*/) {}
  void on(const Launched& record);
  void on(const Stopping& record);
  void on(const Closed& record);
  void on(const Joined& record);
  void on(const Led& /*record*/) { tally_->count(Incident::lead_taken_over); }
  void on(const Left& record);
  void on(const Adopted& record);
  void on(const Changed& record);
  void on(const Added& record);
  void on(const Created& record) { create(record.trial, record.params, false); }
  void on(const Repeated& record) { create(record.trial, record.params, record.repeat > 0); }
  void on(const Promoted& record);
  void on(const Copied& record);
  void on(const Started& record);
  void on(const Enlarged& record);
  void on(const Reported& record);
  void on(const Amended& record) { check_credit(record.trial, record.metrics); }
  void on(const Concluded& record);
  void on(const Saved& record);
  void on(const Released& record);
  void on(const Dropped& record);
  void on(const Skipped& record);
  void on(const Ended& record);
  void on(const Reopened& record);

  void create(TrialId trial, const Params& params, bool is_repeat);
  Scheduler& scheduler_of(TrialId trial);
  void set_state(TrialId id, TrialState state);
  void check_credit(TrialId trial, const Metrics& metrics) const;
  // A copy brings its donor's width.
  [[nodiscard]] bool knows_sizes() const {
    return !any_copy_ || !config_->groups.empty() || !config_->trial.sizing.ranks_formula;
  }
  [[nodiscard]] std::int64_t trial_budget() const;

  const Config *config_, *ungrouped_;
  const Disk* disk_;
  Mischief* mischief_;
  Tally* tally_;
  std::optional<int> accepted_epochs_;

  std::map<int, std::shared_ptr<Scheduler>> schedulers_;  // By group.
  std::vector<Observation> observations_;
  std::vector<Account> trials_;
  std::set<TrialId> waiting_;
  std::map<std::string, Origin> origins_;          // Of each checkpoint that was ever journalled.
  std::map<int, std::string> jobs_;                // By slot.
  std::map<std::string, std::vector<int>> sizes_;  // By job.
  std::optional<int> awaited_size_;
  std::set<std::string> requests_;
  std::deque<Params> added_points_;        // That no trial has yet.
  std::int64_t extra_configurations_ = 0;  // Added, or in the place of skipped ones.
  bool goal_met_ = false, any_reopened_ = false;
  bool any_copy_ = false;  // By PBT, which a later config may no longer have.
};

}  // namespace hpsweep::simulator
