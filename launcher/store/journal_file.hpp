#pragma once

#include <functional>

#include "core/base/files.hpp"
#include "sweep/history/history.hpp"
#include "sweep/history/journal.hpp"

namespace hpsweep {

struct JournalEnd {
  std::uint64_t sound_bytes = 0;
  bool tail_is_damaged = false, is_current_format = false;
};

// Reads a directory's journal, also while it is being written. Damage throws, with the remedy.
JournalEnd read_journal(const fs::path& directory, std::function<void(const Record&)> consume);

// A sweep as its journal has it, for the commands that only look.
struct StoredSweep {
  Config config;  // Of the latest launch.
  History history;
};
// Called with each record, just after it has been applied to the history.
using RecordObserver = std::function<void(const Record&, const History&)>;
StoredSweep read_sweep(const fs::path& directory, const RecordObserver& observe = {});

}  // namespace hpsweep
