#pragma once

#include "launcher/store/lock.hpp"
#include "launcher/system/background.hpp"
#include "sweep/history/history.hpp"

namespace hpsweep {

// Keeps the tables, results.h5 and best.toml up to date, in the background.
class Results {
 public:
  Results(const Config& config, const History& history, DirectoryLock::Check check_lock);

  // Call it often. It writes when there is news, at a pace that keeps the cost small.
  void poll(bool news);
  // Writes them once more.
  void finish();

  BackgroundQueue& writer() { return writer_; }

 private:
  void start_writing();

  std::shared_ptr<const Config> config_;
  const History& history_;
  DirectoryLock::Check check_lock_;
  std::vector<std::shared_ptr<const History>> snapshots_;  // Must be let go of on this thread.
  double began_, started_at_, due_at_;
  bool stale_ = true;
  BackgroundQueue writer_;
};

}  // namespace hpsweep
