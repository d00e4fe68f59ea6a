#include "launcher/store/lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/base/fields.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/procfs.hpp"
#include "slurm/allocation.hpp"

namespace hpsweep {
namespace {

constexpr double heartbeat_seconds = 0.5, silence_seconds = 15;

LockOwner this_process(const fs::path& directory) {
  struct stat status{};
  ::stat(directory.c_str(), &status);
  std::error_code unknown;
  return {.host = host_name(),
          .job = environment_variable("SLURM_JOB_ID").value_or(""),
          .job_restarts = environment_variable("SLURM_RESTART_COUNT").value_or("0"),
          .pid = ::getpid(),
          .start_ticks = process_info(::getpid()).value_or(ProcessInfo{}).start_ticks,
          .number_space = process_number_space(),
          .path = fs::canonical(directory, unknown).string(),
          .inode = status.st_ino};
}

// The file is written in place, so what follows the first line is left over from a longer one.
std::optional<LockOwner> parse_owner(std::string_view text) {
  try {
    return decode<LockOwner>(split(text, '\n').front());
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool process_is_gone(const LockOwner& owner, const LockOwner& me) {
  if (owner.number_space != me.number_space || owner.pid <= 0) return false;
  const auto info = process_info(owner.pid);
  if (info) return info->start_ticks != owner.start_ticks;
  return ::kill(owner.pid, 0) == 0 || errno == ESRCH;  // /proc may hide another user's process.
}

bool is_gone(const LockOwner& owner, const LockOwner& me) {
  const bool copied = owner.path != me.path && owner.inode != me.inode;
  const bool requeued = !me.job.empty() && owner.job == me.job &&
                        parse_number<int>(owner.job_restarts) < parse_number<int>(me.job_restarts);
  return copied || requeued || process_is_gone(owner, me);
}

bool job_has_ended(const LockOwner& owner, const LockOwner& me) {
  return !owner.job.empty() && owner.job != me.job && slurm::job_is_gone(owner.job);
}

}  // namespace

std::string LockOwner::description() const {
  return fmt::format("process {} on {}{}", pid, host, job.empty() ? "" : ", in job " + job);
}

std::optional<LockOwner> running_owner(const fs::path& directory) {
  auto owner = parse_owner(read_file(directory / layout::lock).value_or(""));
  if (!owner) return std::nullopt;
  const LockOwner me = this_process(directory);
  const double silence = unix_seconds() - owner->heartbeat;
  if (is_gone(*owner, me) || silence > silence_seconds) return std::nullopt;
  return silence > 4 * heartbeat_seconds && job_has_ended(*owner, me) ? std::nullopt : owner;
}

DirectoryLock::DirectoryLock(const fs::path& directory,
                             const std::function<void(const std::string&)>& note)
    : path_(directory / layout::lock), me_(this_process(directory)) {
  if (try_create()) return;
  do {
    wait_for_owner(note);
    // Two launches may take over at once, and one remove the other's new lock.
  } while (!try_create() || (sleep_seconds(0.05), !still_mine()));
}

DirectoryLock::~DirectoryLock() {
  if (still_mine()) ::unlink(path_.c_str());
}

bool DirectoryLock::try_create() {
  const auto file = File::try_open(path_, O_WRONLY | O_CREAT | O_EXCL);
  if (!file && errno == EEXIST) return false;
  if (!file) fail_on_file("create", path_, errno);
  try {
    write(*file);
  } catch (const Error&) {
    ::unlink(path_.c_str());
    throw;
  }
  return true;
}

// Returns once the lock file is gone. It goes by whether the heartbeat changes, not by its time,
// since two nodes' clocks may differ.
void DirectoryLock::wait_for_owner(const std::function<void(const std::string&)>& note) const {
  std::optional<std::string> seen;
  double seen_at = 0;
  bool asked = false;
  for (int beats = -1;; sleep_seconds(0.05)) {
    const auto text = read_file(path_);
    if (!text && errno == ENOENT) return;
    if (!text) fail_on_file("read", path_, errno);
    const auto owner = parse_owner(*text);
    if (text != seen) {
      seen = text;
      seen_at = steady_seconds();
      ++beats;
    }
    bool gone = owner && is_gone(*owner, me_);
    // A rank whose launcher was just killed may beat once more.
    if (owner && !gone && beats >= 2) {
      fail(
          "{} is in use by {}; wait for it, end it with hpsweep stop, or set another "
          "sweep.directory",
          path_.parent_path().string(), owner->description());
    }
    const double silence = steady_seconds() - seen_at;
    // An empty file is that of a launch that was killed between creating and writing it.
    gone = gone || silence > (text->empty() ? 4 * heartbeat_seconds : silence_seconds);
    if (!gone && owner && silence > 2 * heartbeat_seconds && !std::exchange(asked, true)) {
      gone = job_has_ended(*owner, me_);
      if (!gone) {
        note(fmt::format("{} holds the directory but is silent; taking over if that lasts {}",
                         owner->description(), duration_text(silence_seconds)));
      }
    }
    if (gone && read_file(path_) == seen) {
      if (::unlink(path_.c_str()) != 0 && errno != ENOENT) fail_on_file("remove", path_, errno);
      return;
    }
  }
}

bool DirectoryLock::still_mine() const {
  return !lost_ && read_file(path_).value_or("").starts_with(written_);
}

void DirectoryLock::write(const File& file) {
  me_.heartbeat = unix_seconds();
  const std::string text = encode(me_) + '\n';
  file.write(text);
  written_ = text;
  renewed_at_ = steady_seconds();
}

void DirectoryLock::renew() {
  if (!lost_ && steady_seconds() - renewed_at_ < heartbeat_seconds) return;
  // One descriptor for both, so that a lock that was replaced meanwhile is left alone.
  const auto file = File::try_open(path_, O_RDWR);
  if (!file && errno != ENOENT) fail_on_file("open", path_, errno);
  lost_ = lost_ || !file || file->read(0, written_.size()) != written_;
  if (!lost_) return write(*file);
  const auto owner = parse_owner(read_file(path_).value_or(""));
  fail("{} was {}; this launch writes no more to it", path_.parent_path().string(),
       owner ? "taken over by " + owner->description() : "moved or deleted, or its lock was");
}

}  // namespace hpsweep
