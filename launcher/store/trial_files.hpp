#pragma once

#include <system_error>

#include "core/base/files.hpp"
#include "sweep/config/config.hpp"
#include "sweep/history/records.hpp"

// The files that a trial's own code writes. `directory` is the sweep's.
namespace hpsweep {

// The name in layout::new_notes of rank 0's note for that checkpoint.
std::string first_note_name(const fs::path& checkpoint);

// Syncs a checkpoint that the trial has saved, writes its manifest, takes over its notes, and
// returns it for the journal.
Checkpoint adopt_checkpoint(const Config& config, TrialId trial, const fs::path& path);

// Writes out all that this node has changed in the directory's file system.
void sync_file_system(const fs::path& directory);

// Whether a checkpoint that several ranks have saved may hold state that only its rank can load.
bool has_file_for_each_rank(const fs::path& checkpoint);

bool means_full_disk(std::error_code error);
// A message with the remedy, if the sweep's disk or quota is full. A command has no error number,
// and many libraries drop theirs. So this tries a write.
std::optional<std::string> why_disk_is_full(const fs::path& directory);

}  // namespace hpsweep
