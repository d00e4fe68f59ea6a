#pragma once

#include <map>

#include "sweep/policy/schedule/scheduler.hpp"
#include "tests/sweep/simulator/simulator.hpp"

namespace hpsweep::simulator {

void require(bool holds, const char* claim, std::int64_t number = -1);

// Follows the journal's records with books of its own, so that it does not share the mistakes of
// the code that it checks.
class Auditor {
 public:
  Auditor(const Config& config, Code code)
      : config_(config), code_(code), scheduler_(config.make_scheduler()) {}

  void see(const Record& record);

  // What the simulation has done, and so may show in the journal.
  void note_damage(const std::string& file) { damaged_.insert(file); }
  void note_fault(TrialId trial, int run) {
    int& latest = trials_.at(trial).faulty_run;
    latest = std::max(latest, run);
  }
  void note_stop_request(TrialId trial) { trials_.at(trial).asked_to_stop = true; }
  void note_misfit(TrialId trial) { trials_.at(trial).misfit = true; }
  // From now until the next launch, a trial may be paused with epochs that it has not saved.
  void excuse_lost_epochs() { lost_epochs_excused_ = true; }

  // The same for the trials of one job, for good.
  void excuse_lost_epochs(const std::string& job) { excused_jobs_.insert(job); }

  [[nodiscard]] bool work_waits() const;
  [[nodiscard]] std::optional<Checkpoint> latest_checkpoint(TrialId id) const;
  [[nodiscard]] bool was_journalled(const std::string& file) const { return saved_.contains(file); }
  void check_the_end(const History& history, const std::set<std::string>& files) const;

 private:
  struct Trial {
    TrialState state = TrialState::paused;
    std::vector<Checkpoint> checkpoints;
    std::vector<Verdict> verdicts;  // The first that each epoch got.
    int runs = 0, faulty_run = 0;
    int reported = 0;  // The latest epoch of its latest run.
    bool asked_to_stop = false, misfit = false, pinned = false;
    bool may_lack_weights = false;
    std::string job;  // Of its latest run.

    [[nodiscard]] bool ended() const { return state > TrialState::paused; }
    [[nodiscard]] bool parked() const {
      return !verdicts.empty() && verdicts.back() == Verdict::pause && !checkpoints.empty() &&
             checkpoints.back().epoch == std::ssize(verdicts);
    }
  };

  void set_state(TrialId id, TrialState state);
  void on(const auto& /*record*/) {}
  void on(const Launched& record);
  void on(const Closed& /*record*/) { jobs_.clear(); }
  void on(const Joined& record);
  void on(const Left& record);
  void on(const Adopted& record);
  void on(const Created& record);
  void on(const Repeated& record) { on(Created{record.trial}); }
  void on(const Promoted& record);
  void on(const Copied& record);
  void on(const Started& record);
  void on(const Reported& record);
  void on(const Amended& record);
  void on(const Concluded& record);
  void on(const Saved& record);
  void on(const Released& record);
  void on(const Dropped& record);
  void on(const Pinned& record) { trials_.at(record.trial).pinned = true; }
  void on(const Ended& record);
  void on(const Reopened& record);
  void check_credit(TrialId trial, const Metrics& metrics) const;

  const Config& config_;
  Code code_;
  std::unique_ptr<Scheduler> scheduler_;
  std::vector<Trial> trials_;
  std::set<TrialId> waiting_;
  std::set<std::string> damaged_, saved_, excused_jobs_;
  std::map<int, std::string> jobs_;  // By slot.
  bool goal_met_ = false, any_reopened_ = false, lost_epochs_excused_ = false;
};

}  // namespace hpsweep::simulator
