#pragma once

#include <functional>
#include <optional>

#include "core/base/files.hpp"

namespace hpsweep {

// What the lock file says.
struct LockOwner {
  std::string host, job, job_restarts;
  int pid = 0;
  std::uint64_t start_ticks = 0;
  std::string number_space;
  std::string path;  // These two tell a copy of the directory from the directory.
  std::uint64_t inode = 0;
  double heartbeat = 0;  // Unix seconds.

  void fields(auto& visit) {
    visit(host, job, job_restarts, pid, start_ticks, number_space, path, inode, heartbeat);
  }
  // "process 123 on n1, in job 45".
  [[nodiscard]] std::string description() const;
};

// The launch that runs in the directory, if one seems to. It only reads, and does not wait.
std::optional<LockOwner> running_owner(const fs::path& directory);

// Keeps two launches out of one directory, with nothing but a file: many cluster file systems have
// no locks.
class DirectoryLock {
 public:
  // Throws if another launch is alive. If one is silent, it says so through `note`, and waits.
  DirectoryLock(const fs::path& directory, const std::function<void(const std::string&)>& note);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

  // Call it often, and before writing to the directory. Throws if the lock was lost.
  void renew();
  [[nodiscard]] bool lost() const { return lost_; }

 private:
  bool try_create();
  void wait_for_owner(const std::function<void(const std::string&)>& note) const;
  [[nodiscard]] bool still_mine() const;
  void write(const File& file);

  fs::path path_;
  LockOwner me_;
  std::string written_;
  double renewed_at_ = 0;
  bool lost_ = false;
};

}  // namespace hpsweep
