#pragma once

#include "sweep/run/run_machine.hpp"
#include "tests/sweep/simulator/world.hpp"

namespace hpsweep::simulator {

class JobRanks;
class Rank;

// The simulated trial on one rank, in each of the ways that one can be written.
class TrialCode {
 public:
  TrialCode(JobRanks& job, Rank& rank);

  void begin();
  // These two return false if they have failed the run.
  bool load(const Checkpoint& checkpoint);
  bool save(const std::string& file);
  // The run is over, and an exception has said so.
  void unwind();

  [[nodiscard]] const State& state() const { return state_; }
  // What the trial has just written.
  [[nodiscard]] Checkpoint checkpoint(int epoch, std::string file) const;
  [[nodiscard]] std::string user_checkpoint_name() const;

 private:
  void loop_over_epochs();
  void end_iteration();
  void break_loop();
  void throw_from_loop();
  void own_loop();
  void own_epoch();
  void save_if_asked(const std::function<void(std::optional<std::string>)>& then);
  void train_epoch(Then then);
  void report(Saves::Offer offer, Then then);
  void report_test_score(Then then);
  void return_from_trial();
  bool restarts();
  bool skips();
  void fail(const std::string& cause);
  void note_fault();

  [[nodiscard]] const Assignment& run() const;
  [[nodiscard]] bool is_latest_run() const;
  [[nodiscard]] bool reports(int position) const;
  [[nodiscard]] Random nature() const;
  [[nodiscard]] bool by_nature(std::string_view what, double chance) const;

  JobRanks& job_;
  World& world_;
  Rank& rank_;
  Code code_ = Code::epochs;
  State state_;
  int epoch_ = 0, last_epoch_ = 0;
  bool has_trained_ = false;    // In this run.
  bool has_restarted_ = false;  // In the life of its rank.
};

}  // namespace hpsweep::simulator
