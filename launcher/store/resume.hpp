#pragma once

#include "launcher/store/journal_file.hpp"
#include "launcher/store/paths.hpp"
#include "sweep/control/recovery.hpp"

// Whether a config can go on with what its directory holds. Both functions only read.
namespace hpsweep {

// Passes the journal's records to `replay`, which must apply them to `history`. Throws, with the
// remedy, if the directory holds a sweep that `config` cannot resume, or someone else's files.
std::pair<JournalEnd, Recovery::Plan> read_for_resume(
    const Config& config, const History& history, const std::function<void(const Record&)>& replay,
    bool others_run = false);

// The same, for a caller that needs no history.
void check_resumable(const Config& config);

}  // namespace hpsweep
