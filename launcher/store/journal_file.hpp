#pragma once

#include <memory>

#include "core/base/files.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/store/manifest.hpp"
#include "launcher/system/background.hpp"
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

// Appends to the journal, and syncs it in the background.
class JournalWriter {
 public:
  // Drops whatever follows the sound part, and marks where the current format begins.
  JournalWriter(fs::path directory, const JournalEnd& end, DirectoryLock::Check check_lock);

  // On return the records survive a crash of the program.
  void append(const std::vector<Record>& records);
  // For a checkpoint that the records so far have made useless, though none of them names it.
  void delete_once_synced(const std::string& file);
  // Call it often. It syncs, and then deletes the checkpoints that were released.
  void poll();
  // Starts a sync now. It is done when syncer() is idle. Nothing is deleted and `then` is not
  // called if the lock has been lost, since the next leader may then lack the records.
  void start_sync(std::function<void()> then = nullptr);
  BackgroundQueue& syncer() { return syncer_; }

 private:
  fs::path directory_;
  DirectoryLock::Check check_lock_;
  std::shared_ptr<File> file_;
  std::vector<CheckpointDeletion> to_delete_;
  bool unsynced_ = false, torn_ = false;
  double synced_at_ = 0;
  BackgroundQueue syncer_;
};

}  // namespace hpsweep
