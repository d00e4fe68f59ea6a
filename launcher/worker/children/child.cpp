#include "launcher/worker/children/child.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/system/keeper_events.hpp"
#include "launcher/system/signals.hpp"
#include "launcher/system/timeouts.hpp"
#include "launcher/worker/children/fork_request.hpp"

namespace hpsweep {

Child::Child(const Options& options, int out, int error) : directory_(options.directory) {
  if (options.command.empty())
    fail(
        "its command is empty, because every argument names a parameter that this trial lacks; "
        "correct trial.command");
  program_ = options.command.front();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_on_file("make", "a socket", errno);
  keeper_socket_.emplace(ends[0], "a socket");
  const File far_end(ends[1], "a socket");
  if (options.fork) {
    is_forked_ = true;
    request_fork(options, far_end.descriptor(), out, error);
    return;
  }
  const File input =
      options.reads_input
          ? File(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, program_input + 1), "the input")
          : File("/dev/null", O_RDONLY);
  std::vector<std::string> arguments{options.directory};
  arguments.insert(arguments.end(), options.command.begin(), options.command.end());
  // In a group of its own, since mpirun signals the rank's.
  keeper_ = spawn_helper("trial-keeper", std::move(arguments), options.variables,
                         {far_end.descriptor(), out, error, input.descriptor()}, ProcessGroup::own);
}

Child::~Child() {
  end_within(0);
  while (!is_forked_ && ::waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) continue;
}

bool Child::has_ended() {
  while (!status_) {
    struct {
      KeeperEvent event;
      std::array<char, 512> text{};
    } packet;
    KeeperEvent& event = packet.event;
    const ssize_t size = ::recv(descriptor(), &packet, sizeof packet - 1, MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    // It ended with a request unread. Its last event is still to come.
    if (size < 0 && errno == ECONNRESET) continue;
    if (size <= 0) {  // The keeper itself was killed.
      if (pid_ > 0) ::kill(-pid_, SIGKILL);
      event = {KeeperEvent::Kind::ended, SIGKILL};
    }
    const auto reason = [&] { return std::generic_category().message(event.value); };
    switch (event.kind) {
      case KeeperEvent::Kind::started: pid_ = event.value; break;
      case KeeperEvent::Kind::adopted: keeper_ = event.value; break;
      case KeeperEvent::Kind::job_signalled: job_signalled_ = true; break;
      case KeeperEvent::Kind::ended: status_ = event.value; break;
      case KeeperEvent::Kind::preload_conflict:
        conflict_ = {static_cast<PreloadConflict::Reason>(event.value), packet.text.data()};
        break;
      case KeeperEvent::Kind::bad_directory:
        start_failure_ =
            fmt::format("cannot run in {} ({}); correct trial.cwd", directory_, reason());
        break;
      case KeeperEvent::Kind::bad_program:
        start_failure_ = fmt::format(
            "cannot start, as {} cannot be run ({}); check its name, PATH and its first line",
            program_, reason());
        break;
    }
  }
  return true;
}

std::optional<std::string> Child::failure() const {
  if (start_failure_ || *status_ == 0) return start_failure_;
  if (WIFEXITED(*status_)) return fmt::format("exited with status {}", WEXITSTATUS(*status_));
  const int signal = WTERMSIG(*status_);
  return fmt::format("was killed by {}{}", signal_name(signal),
                     signal == SIGKILL ? ", as happens when memory runs out" : "");
}

bool Child::exited_with(int code) const {
  return status_ && WIFEXITED(*status_) && WEXITSTATUS(*status_) == code;
}

bool Child::died_of(int signal) const {
  // A shell passes the signal on as a status.
  return status_ &&
         signal == (WIFSIGNALED(*status_) ? WTERMSIG(*status_) : WEXITSTATUS(*status_) - 128);
}

void Child::terminate() const { ::send(descriptor(), "t", 1, MSG_NOSIGNAL); }

// Nothing bounds the wait after SIGKILL but the coordinator, which retires the slot.
void Child::end_within(double seconds, const std::function<void(double)>& wait) {
  for (AwakeClock clock; !has_ended();) {
    if (clock.now() >= seconds) ::shutdown(descriptor(), SHUT_WR);
    wait ? wait(0.05) : void(await_input({descriptor()}, 0.05));
  }
}

}  // namespace hpsweep
