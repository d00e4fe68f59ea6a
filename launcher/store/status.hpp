#pragma once

#include "launcher/store/journal_file.hpp"
#include "launcher/store/lock.hpp"

namespace hpsweep {

// A sweep as seen from outside, live or not.
struct SweepStatus {
  StoredSweep sweep;
  std::string state;                  // running, interrupted, dead or done.
  std::string reason, signal, error;  // Why it was interrupted, where known.
  std::optional<LockOwner> owner;     // If it is running.
};

inline SweepStatus read_status(const fs::path& directory) {
  // The lock first: a launch that ends in between has closed its journal by then.
  auto owner = running_owner(directory);
  SweepStatus status{read_sweep(directory)};
  const std::optional<Closed> closed = status.sweep.history.closed();
  if (!closed) {
    status.owner = owner ? owner : running_owner(directory);
    status.state = status.owner ? "running" : "dead";
    // Its trials are not running any more, whatever the journal last said.
    if (!status.owner) status.sweep.history.apply(Record(*status.sweep.history.last_launch()));
    return status;
  }
  status.state = closed->state == "done" ? "done" : "interrupted";
  status.reason = closed->reason;
  (closed->reason == "signal" ? status.signal : status.error) = closed->detail;
  return status;
}

}  // namespace hpsweep
