#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/base/files.hpp"
#include "launcher/system/background.hpp"
#include "launcher/system/disk_timer.hpp"
#include "launcher/system/timeouts.hpp"

// The job that holds the lock leads the sweep. The lock is nothing but a file, since many cluster
// file systems have no locks.
namespace hpsweep {

// What the lock file says.
struct LockOwner {
  std::string host, job, job_restarts;
  int pid = 0;
  std::uint64_t start_ticks = 0;
  std::string number_space;
  std::string path;  // These two tell a copy of the directory from the directory.
  std::uint64_t inode = 0;
  double heartbeat = 0;  // Unix seconds, by the owner's clock.

  // These three are on the file's second line.
  std::string term;  // Drawn at random each time the lock is taken.
  std::string cluster, release;

  double clock_lead = 0;  // How far the owner's clock is ahead of this one, if that has shown.

  void fields(auto& visit) {
    visit(host, job, job_restarts, pid, start_ticks, number_space, path, inode, heartbeat);
  }
  // "process 123 on n1, in job 45".
  [[nodiscard]] std::string description() const;
};

// Sixteen hex digits that no other job will draw.
std::string random_name();

// The job that leads the sweep, if any. It writes nothing. If the heartbeat is not recent, it waits
// a moment for the next one.
std::optional<LockOwner> running_owner(const fs::path& directory);

// One that is not known to be gone, however long it has been silent. Its disk may have stalled.
std::optional<LockOwner> possible_owner(const fs::path& directory);

class DirectoryLock {
 public:
  // Takes over a file that has just been created.
  DirectoryLock(fs::path path, File file, LockOwner me, bool was_broken,
                std::shared_ptr<DiskTimer> timer);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

  // Call it often, and before writing to the directory. Throws if the lock was lost. It works in
  // the background, and waits only if the latest renewal is so old that the lock could be broken.
  void renew();
  // Returns when it has read and written the file.
  void renew_now();
  [[nodiscard]] bool lost() const { return lost_; }
  [[nodiscard]] const std::string& term() const { return me_.term; }
  // Whether it was taken from an owner that may only have been frozen.
  [[nodiscard]] bool was_broken() const { return was_broken_; }

  // Reads the lock, and throws if it was lost. Any thread may call it.
  using Check = std::function<void()>;
  [[nodiscard]] Check check() const;

 private:
  void begin_renewal();
  void finish_renewal();

  fs::path path_;
  LockOwner me_;
  std::shared_ptr<DiskTimer> timer_;
  BackgroundQueue renewer_;
  std::future<bool> renewal_;  // Whether the lock was still this job's.
  double began_at_, held_at_;  // When the latest renewal began, and the latest that has succeeded.
  bool was_broken_, lost_ = false;
};

// Follows the lock of a directory without waiting. It goes by whether the heartbeat changes, and
// not by its time, since two nodes' clocks may differ.
class LockWatch {
 public:
  using Note = std::function<void(const std::string&)>;

  // It says through `note` when an owner is silent.
  LockWatch(const fs::path& directory, Note note, std::shared_ptr<DiskTimer> timer);

  // One look. Takes the lock if it has no owner, or if the owner is gone or has long been silent.
  std::unique_ptr<DirectoryLock> try_take();
  // Waits until it has the lock, and throws if the owner turns out to be alive.
  std::unique_ptr<DirectoryLock> take();

  // As of the latest look.
  [[nodiscard]] const std::optional<LockOwner>& owner() const { return owner_; }

 private:
  std::optional<std::string> look();
  bool owner_is_gone();
  std::unique_ptr<DirectoryLock> break_lock();

  fs::path path_;
  Note note_;
  LockOwner me_;
  std::shared_ptr<DiskTimer> timer_;
  AwakeClock clock_;  // While a look is blocked, the owner may be blocked too.
  std::optional<std::string> seen_;
  std::optional<LockOwner> owner_;
  double seen_at_ = 0, asked_at_ = -1, excused_until_ = 0;
  int beats_ = -1;
  std::optional<double> gone_since_;
};

}  // namespace hpsweep
