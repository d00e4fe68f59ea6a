#pragma once

#include "launcher/store/journal_file.hpp"
#include "launcher/store/lock.hpp"

namespace hpsweep {

// A sweep as seen from outside, live or not.
struct SweepStatus {
  StoredSweep sweep;
  std::string state;                  // running, interrupted, dead or done.
  std::string reason, signal, error;  // Why it was interrupted, where known.
  std::optional<double> busy_share, seconds_left, seconds_to_deadline;
  struct Running {
    TrialId trial = 0;
    double silent_seconds = 0;
  };
  std::vector<Running> running;    // The longest silent first.
  std::optional<LockOwner> owner;  // If it is running.
  double now = 0;                  // By the leader's clock, or else the time of the latest record.
};

// As running_owner(), but it waits out the moment between two leaders.
std::optional<LockOwner> find_leader(const fs::path& directory);

// running, or how the job has left: done, interrupted, failed or dead.
std::string job_state(const SweepStatus& status, const JobRecord& job);

SweepStatus read_status(const fs::path& directory, const RecordObserver& observe = {});

}  // namespace hpsweep
