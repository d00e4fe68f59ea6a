#pragma once

#include "core/base/files.hpp"
#include "sweep/config/config.hpp"
#include "sweep/history/records.hpp"

// The files that a trial's own code writes. `directory` is the sweep's.
namespace hpsweep {

// Syncs a checkpoint that the trial has saved, writes its manifest, and returns its name for the
// journal.
std::string adopt_checkpoint(const Config& config, TrialId trial, const fs::path& path);

// A message with the remedy, if a trial's failure is to be put down to a full disk or quota.
std::optional<std::string> why_disk_is_full(const fs::path& directory, std::string_view cause);

}  // namespace hpsweep
