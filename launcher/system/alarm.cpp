#include "launcher/system/alarm.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "core/base/backoff.hpp"
#include "launcher/system/procfs.hpp"
#include "launcher/system/signals.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/system/timeouts.hpp"
#include "launcher/system/witness.hpp"

namespace hpsweep::alarm {
namespace {

struct Alarm {
  double seconds = 1e9, waited = 0;
  std::string message;
  ExitStatus status = ExitStatus::interrupted;
};

// Never destroyed: the thread outlives a plugin's call to exit().
std::mutex& mutex = *new std::mutex;
Alarm& pending = *new Alarm;
std::atomic<bool> signals_end_it = true;

bool has_died(const ProcessInfo& launcher) {
  if (::getppid() == launcher.pid) return false;
  if (::kill(launcher.pid, 0) != 0 && errno == ESRCH) return true;
  // It may be a zombie. With no descriptor to spare /proc tells nothing, not even of this process.
  return !process_info(launcher.pid) && process_info(::getpid());
}

[[noreturn]] void end_process(const std::string& message, ExitStatus status) {
  witness::clear_note();
  // Standard error may be the very thing that blocks.
  std::thread([status] {
    sleep_seconds(1);
    ::_exit(static_cast<int>(status));
  }).detach();
  if (!message.empty()) write_error("hpsweep: " + message + "\n");
  ::_exit(static_cast<int>(status));
}

void keep_watch(const std::optional<ProcessInfo>& launcher) {
  AwakeClock clock;
  for (double before = 0;; sleep_seconds(0.1)) {
    const bool signalled = signals_end_it && times_caught(SIGTERM) + times_caught(SIGINT) > 0;
    if (signalled || (launcher && has_died(*launcher))) end_process("", ExitStatus::interrupted);
    const double now = clock.now();
    const std::lock_guard lock(mutex);
    pending.waited += now - std::exchange(before, now);
    if (pending.waited > pending.seconds) end_process(pending.message, pending.status);
  }
}

}  // namespace

void start(bool has_launcher) {
  std::optional<ProcessInfo> launcher = has_launcher ? find_launcher() : std::nullopt;
  if (has_launcher && !launcher) launcher = process_info(::getppid());
  std::thread(keep_watch, launcher).detach();
}

void set(double seconds, std::string message, ExitStatus status) {
  const std::lock_guard lock(mutex);
  pending = {seconds, 0, std::move(message), status};
}

void postpone() {
  const std::lock_guard lock(mutex);
  pending.waited = 0;
}

void leave_signals_to_caller() { signals_end_it = false; }

}  // namespace hpsweep::alarm
