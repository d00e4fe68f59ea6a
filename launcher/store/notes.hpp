#pragma once

#include <map>
#include <optional>
#include <vector>

#include "launcher/store/paths.hpp"
#include "sweep/control/events.hpp"

// Small files by which the leader and other processes, such as `hpsweep stop`, talk to each other.
namespace hpsweep {

// For one trial, or the whole sweep. Returns the file, which the leader deletes once it has obeyed.
fs::path request_stop(const fs::path& directory, std::optional<TrialId> trial);
bool sweep_was_asked_to_stop(const fs::path& directory);
struct StopRequest {
  fs::path file;
  std::optional<TrialId> trial;
};
std::vector<StopRequest> read_stop_requests(const fs::path& directory);

// A crash note is one line with the trial, its run and the cause. rank-witness adds the word
// "killed".
fs::path crash_note_path(const fs::path& directory, const std::string& job, int rank);
std::vector<CrashNote> read_crash_notes(const fs::path& directory);

// From the leader, for `hpsweep status`: each running trial's last sign of life, in Unix seconds.
using Heartbeats = std::map<TrialId, double>;
void write_heartbeats(const fs::path& directory, const Heartbeats& heartbeats);
Heartbeats read_heartbeats(const fs::path& directory);

}  // namespace hpsweep
