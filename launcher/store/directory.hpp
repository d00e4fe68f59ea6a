#pragma once

#include "launcher/store/journal_file.hpp"
#include "launcher/store/lock.hpp"
#include "sweep/study/study.hpp"

namespace hpsweep {

// Exits 2 if the directory holds a sweep that `config` cannot resume, or someone else's files.
// It only reads.
void check_resumable(const Config& config);

// A sweep's directory, locked for this launch.
class SweepDirectory {
 public:
  // Replays what it holds into the study, or with `fresh` moves that aside.
  SweepDirectory(Study& study, bool fresh, const std::function<void(const std::string&)>& note);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] bool lost() const { return lock_->lost(); }

  // Journals the study's records.
  void commit();
  // Is then called with each, once it is journalled.
  void follow(std::function<void(const Record&)> follower) { follower_ = std::move(follower); }
  // Call it often.
  void poll();
  // Removes what a killed launch left behind. Call it before any trial starts.
  void tidy();
  // Removes a checkpoint that came too late for the journal.
  void discard_checkpoint(const Checkpoint& checkpoint) const;
  // All that was committed is durable once syncer() is idle.
  void start_sync() { journal_->start_sync(); }
  BackgroundQueue& syncer() { return journal_->syncer(); }

 private:
  Study& study_;
  fs::path path_;
  std::optional<DirectoryLock> lock_;
  std::optional<JournalWriter> journal_;
  std::function<void(const Record&)> follower_;
};

}  // namespace hpsweep
