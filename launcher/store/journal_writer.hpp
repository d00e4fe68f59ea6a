#pragma once

#include <atomic>
#include <memory>

#include "launcher/store/journal_file.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/system/background.hpp"

namespace hpsweep {

// Appends to the journal, and syncs it in the background.
class JournalWriter {
 public:
  // Drops whatever follows the sound part, and marks where the current format begins.
  JournalWriter(fs::path directory, const JournalEnd& end, DirectoryLock::Check check_lock);

  // The records wait for write(), so that one call to a slow disk serves many.
  void add(const std::vector<Record>& records);
  // For a caller that deletes the released checkpoints itself, after the sync.
  void add_without_deleting(const std::vector<Record>& records);
  [[nodiscard]] bool has_unwritten() const { return written_ < unsynced_.size(); }
  // On return the records survive a crash of the program.
  void write();

  // For deleting what the records so far have made useless. It runs on the thread of cleaner().
  void once_synced(std::function<void()> step) { steps_.push_back(std::move(step)); }
  // Call it often. It starts the syncs.
  void poll();
  // Starts a sync now. It is done when syncer() is idle. Nothing is deleted and `then` is not
  // called if the lock has been lost, since the next leader may then lack the records.
  void start_sync(std::function<void()> then = nullptr);
  [[nodiscard]] int descriptor() const { return journal_->file.descriptor(); }
  BackgroundQueue& syncer() { return syncer_; }
  BackgroundQueue& cleaner() { return *cleaner_; }

 private:
  struct OpenJournal {
    File file;
    // After an error, the cache may have dropped any bytes that were not synced.
    std::atomic<bool> has_had_error = false;

    void retry(const std::function<void()>& attempt);
    void sync(std::string_view bytes, std::uint64_t offset);
  };

  fs::path directory_;
  DirectoryLock::Check check_lock_;
  std::shared_ptr<OpenJournal> journal_;
  std::string unsynced_;
  std::uint64_t unsynced_at_;  // In the file.
  std::size_t written_ = 0;    // Of the unsynced bytes.
  std::vector<std::function<void()>> steps_;
  double synced_at_ = 0;
  BackgroundQueue syncer_;
  std::shared_ptr<BackgroundQueue> cleaner_ = std::make_shared<BackgroundQueue>();
};

}  // namespace hpsweep
