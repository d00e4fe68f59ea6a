#pragma once

#include <array>
#include <string_view>

#include "launcher/store/journal_file.hpp"
#include "launcher/store/lock.hpp"
#include "slurm/allocation.hpp"

namespace hpsweep {

enum class SweepState { running, interrupted, dead, done };

constexpr std::array<std::string_view, 4> stored_words(SweepState /*any*/) {
  return {"running", "interrupted", "dead", "done"};
}

// A sweep as seen from outside, live or not.
struct SweepStatus {
  StoredSweep sweep;
  SweepState state = SweepState::running;
  // Why it was interrupted, where known, or why it was done early.
  Interruption reason = Interruption::none;
  std::string signal, error;
  std::optional<double> busy_share, seconds_left, seconds_to_deadline;
  std::optional<double> spent;  // Of sweep.budget, in its unit.
  struct Running {
    TrialId trial = 0;
    double silent_seconds = 0;
  };
  std::vector<Running> running;          // The longest silent first.
  std::optional<LockOwner> owner;        // If it is running.
  std::vector<slurm::ListedJob> queued;  // Left empty, for the caller to get from a Queue.
  double now = 0;  // By the leader's clock, or else the time of the latest record.
};

// As running_owner(), but it waits out the moment between two leaders.
std::optional<LockOwner> find_leader(const fs::path& directory);

// running, or how the job has left: done, interrupted, failed or dead.
std::string job_state(const SweepStatus& status, const JobRecord& job);

// The time for the trials that are left, or for the rest of the budget if that is shorter.
std::optional<double> sooner_end(const Config& config, const History& history, double now,
                                 std::optional<double> seconds_for_trials);

SweepStatus read_status(const fs::path& directory, const RecordObserver& observe = {});

}  // namespace hpsweep
