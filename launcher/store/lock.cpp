#include "launcher/store/lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <random>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/base/fields.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/procfs.hpp"
#include "launcher/system/version.hpp"
#include "slurm/allocation.hpp"
#include "sweep/protocol/timeouts.hpp"

namespace hpsweep {
namespace {

constexpr double heartbeat_seconds = 0.5, silence_seconds = 15, lease_seconds = 5;
constexpr std::string_view term_tag = "term";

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
          .inode = status.st_ino,
          .cluster = environment_variable("SLURM_CLUSTER_NAME").value_or(""),
          .release = std::string(version)};
}

// The file is written in place, so its end may be left over from a longer text.
std::optional<LockOwner> parse_owner(std::string_view text) {
  const auto lines = split(text, '\n');
  const auto words = split(lines.size() > 2 ? lines[1] : "", '\t');
  if (words.size() < 3 || words[0] != term_tag) return std::nullopt;
  try {
    auto owner = decode<LockOwner>(lines.front());
    owner.term = words[1];
    owner.cluster = words[2];
    owner.release = words.size() > 3 ? words[3] : "an earlier release";
    return owner;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<LockOwner> read_owner(const fs::path& directory) {
  refresh_names(directory);
  return parse_owner(read_file(directory / layout::lock).value_or(""));
}

[[noreturn]] void fail_as_lost(const fs::path& lock) {
  const auto owner = parse_owner(read_file(lock).value_or(""));
  fail("{} was {}; this job writes no more to it", lock.parent_path().string(),
       owner ? "taken over by " + owner->description() : "moved or deleted, or its lock was");
}

void write_owner(File file, LockOwner me) {
  me.heartbeat = unix_seconds();
  file.write(
      fmt::format("{}\n{}\t{}\t{}\t{}\n", encode(me), term_tag, me.term, me.cluster, me.release),
      0);
  file.close();
}

// Nothing if the lock is no longer that term's.
std::optional<File> open_own_lock(const fs::path& path, const std::string& term, int flags) {
  constexpr std::size_t most_bytes = 16 << 10;
  // A read may catch the heartbeat half written.
  for (int reads = 0; reads < 3; ++reads) {
    auto file = File::try_open(path, flags);
    if (!file && errno != ENOENT) fail_on_file("open", path, errno);
    if (file && file->read(0, most_bytes).find(term) != std::string::npos) return file;
  }
  return std::nullopt;
}

bool process_is_gone(const LockOwner& owner, const LockOwner& me) {
  if (owner.number_space != me.number_space || owner.pid <= 0) return false;
  const auto info = process_info(owner.pid);
  if (info) return info->start_ticks != owner.start_ticks;
  // /proc may hide another user's live process, for which kill() fails with EPERM.
  return ::kill(owner.pid, 0) == 0 || errno == ESRCH;
}

bool is_gone(const LockOwner& owner, const LockOwner& me) {
  const bool copied = owner.path != me.path && owner.inode != me.inode;
  const bool requeued = !me.job.empty() && owner.job == me.job && owner.cluster == me.cluster &&
                        parse_number<int>(owner.job_restarts) < parse_number<int>(me.job_restarts);
  return copied || requeued || process_is_gone(owner, me);
}

// SLURM is asked only on the owner's cluster, since any other cluster would call the job unknown.
// Outside a job, as on a login node, the cluster has no name, so the heartbeat alone decides.
bool job_has_ended(const LockOwner& owner, const LockOwner& me) {
  return !owner.job.empty() && owner.job != me.job && owner.cluster == me.cluster &&
         slurm::job_is_gone(owner.job);
}

}  // namespace

std::string LockOwner::description() const {
  return fmt::format("process {} on {}{}", pid, host, job.empty() ? "" : ", in job " + job);
}

std::string random_name() {
  std::random_device device;
  return fmt::format("{:08x}{:08x}", device(), device());
}

std::optional<LockOwner> possible_owner(const fs::path& directory) {
  const auto owner = read_owner(directory);
  const LockOwner me = this_process(directory);
  return owner && !is_gone(*owner, me) && !job_has_ended(*owner, me) ? owner : std::nullopt;
}

std::optional<LockOwner> running_owner(const fs::path& directory) {
  auto owner = read_owner(directory);
  const LockOwner me = this_process(directory);
  if (!owner || is_gone(*owner, me)) return std::nullopt;
  const double silence = unix_seconds() - owner->heartbeat;
  if (std::abs(silence) <= 4 * heartbeat_seconds) return owner;
  // The owner is silent, or its clock differs from this node's. Watch for a new heartbeat.
  for (const Backoff backoff; backoff.waited() < 3 * heartbeat_seconds; sleep_seconds(0.05)) {
    auto again = read_owner(directory);
    if (!again || again->heartbeat == owner->heartbeat) continue;
    again->clock_lead = again->heartbeat - unix_seconds();
    return again;
  }
  return std::abs(silence) > silence_seconds || job_has_ended(*owner, me) ? std::nullopt : owner;
}

DirectoryLock::DirectoryLock(fs::path path, File file, LockOwner me, bool was_broken,
                             std::shared_ptr<DiskTimer> timer)
    : path_(std::move(path)),
      me_(std::move(me)),
      timer_(std::move(timer)),
      began_at_(steady_seconds()),
      held_at_(began_at_),
      was_broken_(was_broken) {
  me_.term = random_name();
  const fs::path created = file.path();
  try {
    write_owner(std::move(file), me_);
  } catch (const Error&) {
    ::unlink(created.c_str());
    throw;
  }
}

DirectoryLock::~DirectoryLock() {
  if (renewal_.valid()) renewal_.wait();
  if (!lost_ && read_file(path_).value_or("").find(me_.term) != std::string::npos)
    ::unlink(path_.c_str());
}

void DirectoryLock::begin_renewal() {
  began_at_ = steady_seconds();
  renewal_ = renewer_.ask([path = path_, me = me_, timer = timer_] {
    const DiskTimer::Access access(*timer);
    bool is_held = false;
    with_retries([&] {
      // One descriptor for both, so that a lock that was replaced meanwhile is left alone.
      auto file = open_own_lock(path, me.term, O_RDWR);
      is_held = file.has_value();
      if (file) write_owner(std::move(*file), me);
    });
    return is_held;
  });
}

void DirectoryLock::finish_renewal() {
  if (renewal_.valid()) {
    lost_ = !renewal_.get() || lost_;
    held_at_ = began_at_;
  }
  if (lost_) fail_as_lost(path_);
}

void DirectoryLock::renew() {
  const double now = steady_seconds();
  if (lost_ || now - held_at_ > lease_seconds) return renew_now();
  if (now - began_at_ < heartbeat_seconds || (renewal_.valid() && !is_ready(renewal_))) return;
  finish_renewal();
  begin_renewal();
}

void DirectoryLock::renew_now() {
  finish_renewal();
  begin_renewal();
  finish_renewal();
}

DirectoryLock::Check DirectoryLock::check() const {
  return [path = path_, term = me_.term] {
    with_retries([&] {
      if (!open_own_lock(path, term, O_RDONLY)) fail_as_lost(path);
    });
  };
}

LockWatch::LockWatch(const fs::path& directory, Note note, std::shared_ptr<DiskTimer> timer)
    : path_(directory / layout::lock),
      note_(std::move(note)),
      me_(this_process(directory)),
      timer_(std::move(timer)) {}

std::optional<std::string> LockWatch::look() {
  const DiskTimer::Access access(*timer_);
  const double began = steady_seconds();
  std::optional<std::string> text;
  with_retries([&] {
    text = read_file(path_);
    if (!text && errno != ENOENT && errno != ESTALE) fail_on_file("read", path_, errno);
  });
  const double excused = excused_seconds(steady_seconds() - began);
  excused_until_ = std::max(excused_until_, clock_.now() + excused);
  return text;
}

std::unique_ptr<DirectoryLock> LockWatch::try_take() {
  const auto text = look();
  if (!text) {
    owner_.reset();
    auto file = File::try_open(path_, O_WRONLY | O_CREAT | O_EXCL);
    if (!file && errno != EEXIST) fail_on_file("create", path_, errno);
    return file ? std::make_unique<DirectoryLock>(path_, std::move(*file), me_, false, timer_)
                : nullptr;
  }
  if (text != seen_) {
    seen_ = text;
    seen_at_ = clock_.now();
    owner_ = parse_owner(*text);
    gone_since_.reset();
    ++beats_;
  }
  if (!gone_since_ && owner_is_gone()) gone_since_ = clock_.now();
  return gone_since_ ? break_lock() : nullptr;
}

bool LockWatch::owner_is_gone() {
  const double silence = clock_.now() - seen_at_;
  // An empty file is that of a job that was killed between creating and writing it.
  if (silence > (seen_->empty() ? 4 * heartbeat_seconds : silence_seconds) &&
      clock_.now() > excused_until_)
    return true;
  if (!owner_) return false;
  if (is_gone(*owner_, me_)) return true;
  // Jobs that have followed the owner ask SLURM later, and not all at once.
  const double doubt_seconds = 2 * heartbeat_seconds + (beats_ > 2 ? 1 + me_.pid % 4 : 0);
  if (silence < doubt_seconds || asked_at_ > seen_at_) return false;
  asked_at_ = clock_.now();
  if (job_has_ended(*owner_, me_)) return true;
  note_(fmt::format("{} holds the directory but is silent; taking over if it stays silent for {}",
                    owner_->description(), duration_text(silence_seconds)));
  return false;
}

// Many jobs may find the owner gone at once. Only the one that creates a file named after the old
// lock may put that in its place. If that job dies too, the others go on to a second name.
std::unique_ptr<DirectoryLock> LockWatch::break_lock() {
  constexpr double seconds_a_name = 5;
  const auto round = static_cast<int>((clock_.now() - *gone_since_) / seconds_a_name);
  const fs::path next =
      path_.parent_path() /
      fmt::format(".{}.{:08x}-{}{}", layout::lock, crc32_of(*seen_), round, temporary_suffix);
  auto file = File::try_open(next, O_WRONLY | O_CREAT | O_EXCL);
  if (!file && errno != EEXIST) fail_on_file("create", next, errno);
  if (!file) return nullptr;
  auto lock = std::make_unique<DirectoryLock>(path_, std::move(*file), me_, true, timer_);
  if (read_file(path_) == seen_ && ::rename(next.c_str(), path_.c_str()) == 0) return lock;
  ::unlink(next.c_str());
  return nullptr;
}

std::unique_ptr<DirectoryLock> LockWatch::take() {
  for (;; sleep_seconds(0.05)) {
    if (auto lock = try_take()) return lock;
    // It takes two heartbeats, since a rank whose launcher was just killed may write one more.
    if (gone_since_ || beats_ < 2) continue;
    fail("{} is in use by {}, or set another sweep.directory", path_.parent_path().string(),
         owner_ ? owner_->description() +
                      "; pass --join to add this job to that sweep, or else wait for it, end it "
                      "with hpsweep stop"
                : "a job of another release; wait for it");
  }
}

}  // namespace hpsweep
