#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/base/files.hpp"
#include "sweep/control/events.hpp"

// Small files by which other processes tell the coordinator something.
namespace hpsweep {

// For one trial, or the whole sweep. Returns the file, which goes when the request is taken.
fs::path request_stop(const fs::path& directory, std::optional<TrialId> trial);
bool sweep_was_asked_to_stop(const fs::path& directory);
std::vector<std::optional<TrialId>> take_stop_requests(const fs::path& directory);

// A note is a line with the trial, its run and the cause, and from a witness the word "killed".
fs::path crash_note_path(const fs::path& directory, const std::string& job, int rank);
std::vector<CrashNote> read_crash_notes(const fs::path& directory);

// The other way: when each running trial last showed a sign of life, in Unix seconds.
using Heartbeats = std::map<TrialId, double>;
void write_heartbeats(const fs::path& directory, const Heartbeats& signs);
Heartbeats read_heartbeats(const fs::path& directory);

std::vector<fs::path> list_directory(const fs::path& directory);

}  // namespace hpsweep
