#pragma once

#include "launcher/store/journal_writer.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/store/resume.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// A sweep's directory, locked by this job.
class SweepDirectory {
 public:
  struct Opening {
    bool fresh = false;       // Moves the earlier sweep aside.
    bool others_run = false;  // So files that the journal does not know may be in use.
    std::function<void(const std::string&)> note;
    std::function<void()> keep_alive;  // Called often, and it renews the lock.
  };
  // Replays the journal into the study, and removes what a killed job left behind.
  SweepDirectory(Study& study, std::unique_ptr<DirectoryLock> lock, Opening opening);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] bool lost() const { return lock_->lost(); }

  JournalWriter& journal() { return *journal_; }
  // As JournalWriter::write(), but it throws if the lock was lost.
  void write_journal();
  // Call it once the launch is journalled, and before any trial starts.
  void begin_launch(const std::string& config_text);
  // Call one of these two often. Both renew the lock, and poll() also syncs the journal.
  void poll();
  // Once nothing more is to be written. Returns whether someone had deleted it.
  bool restore_deleted_journal();
  void renew_lock() { lock_->renew(); }
  void delete_checkpoint(const std::string& file) const;
  // Deletes the checkpoints that killed jobs have left. The last job calls it once the journal is
  // synced.
  void remove_strays(const History& history) const;

 private:
  void replace_journal(const fs::path& source);
  void await_sync();
  void remove_when_synced(const std::vector<fs::path>& paths);

  fs::path path_;
  std::unique_ptr<DirectoryLock> lock_;
  std::function<void()> keep_alive_;
  std::optional<JournalWriter> journal_;
  std::vector<std::string> spared_;
};

}  // namespace hpsweep
