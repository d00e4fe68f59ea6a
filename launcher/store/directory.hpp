#pragma once

#include "launcher/store/journal_file.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/store/resume.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// A sweep's directory, locked for this launch.
class SweepDirectory {
 public:
  // Replays what it holds into the study, and removes what a killed launch left behind. With
  // `fresh` it moves the earlier sweep aside.
  SweepDirectory(Study& study, bool fresh, const std::function<void(const std::string&)>& note);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] bool lost() const { return lock_->lost(); }

  // On return the records survive a crash of the program. Throws if the lock was lost.
  void append(const std::vector<Record>& records);
  // Call it once the launch is journalled, and before any trial starts.
  void begin_launch(const std::string& config_text);
  // Call one of these often. Only the first syncs the journal.
  void poll();
  void renew_lock() { lock_->renew(); }
  void delete_checkpoint(const std::string& file) const;
  // All that was appended is durable once syncer() is idle.
  void start_sync() { journal_->start_sync(); }
  BackgroundQueue& syncer() { return journal_->syncer(); }

 private:
  void remove_when_synced(const std::vector<fs::path>& paths);

  fs::path path_;
  std::optional<DirectoryLock> lock_;
  std::optional<JournalWriter> journal_;
};

}  // namespace hpsweep
