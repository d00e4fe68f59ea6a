#pragma once

#include "launcher/store/lock.hpp"
#include "launcher/system/background.hpp"
#include "sweep/analysis/importance.hpp"

namespace hpsweep {

// Keeps the tables, results.h5 and best.toml up to date, in the background.
class Results {
 public:
  Results(const Config& config, const History& history, DirectoryLock::Check check_lock);

  // Call it often. It writes when there is news, at a pace that keeps the cost small.
  void poll(bool news);
  // Writes them once more.
  void finish();
  // As they are in results.h5. Empty while a write is under way.
  [[nodiscard]] std::vector<ParameterImportance> importances() const;

  BackgroundQueue& writer() { return writer_; }

 private:
  void start_writing();

  std::shared_ptr<const Config> config_;
  const History& history_;
  DirectoryLock::Check check_lock_;
  std::vector<std::shared_ptr<const History>> snapshots_;  // Must be released on this thread.
  // The writer's thread sets it, so read it only while the writer is idle.
  std::shared_ptr<std::vector<ParameterImportance>> importances_ =
      std::make_shared<std::vector<ParameterImportance>>();
  double began_, started_at_, due_at_;
  bool stale_ = true;
  BackgroundQueue writer_;
};

}  // namespace hpsweep
