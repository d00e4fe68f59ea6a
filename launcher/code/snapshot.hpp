#pragma once

#include "launcher/code/entry_files.hpp"

// A copy of a project's code in the sweep's directory, with links to all else that the project has.
namespace hpsweep {

// Returns the snapshot's folder, which is the same for the same code. Exits 2 past the size limit.
fs::path take_snapshot(const Config& config, const EntryFiles& files);
void check_snapshot_size(const Config& config, const EntryFiles& files);

bool is_snapshot(const fs::path& folder);
// The hash that the entry's files had when the snapshot was taken.
std::string snapshot_hash(const fs::path& snapshot);

// Describes that snapshot. With `link`, it also gets links to what the project has gained since.
LaunchCode open_snapshot(const Config& config, const fs::path& snapshot, bool link);

// Sets entry.code, and makes the entry's paths lead into the snapshot, if there is one.
void use_code(Entry& entry, const LaunchCode& code);

// PYTHONPATH for a trial that runs from a snapshot, so that it imports nothing from the project.
std::string python_path_in_snapshot(const Entry& entry, std::string_view python_path);

}  // namespace hpsweep
