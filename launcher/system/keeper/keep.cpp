#include "launcher/system/keeper/keep.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

namespace hpsweep {
namespace {

void kill_own_children() {
  for_each_number_in("/proc", [](pid_t pid, int /*listing*/) {
    std::array<char, 512> text{};
    std::snprintf(text.data(), text.size(), "/proc/%d/stat", pid);
    const int file = ::open(text.data(), O_RDONLY);
    const bool read = file >= 0 && ::read(file, text.data(), text.size() - 1) > 0;
    ::close(file);
    const char* name_end = read ? std::strrchr(text.data(), ')') : nullptr;
    if (name_end && std::strtol(name_end + 4, nullptr, 10) == ::getpid()) ::kill(pid, SIGKILL);
  });
}

class Family {
 public:
  explicit Family(pid_t head) : head_(head) {}

  // Returns whether any is left.
  bool reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
      if (pid == head_) status_ = status;
    }
    return pid == 0;
  }
  // The program itself, if it has not yet made its group.
  void signal(int number) const {
    if (::kill(-head_, number) != 0 && !head_has_ended()) ::kill(head_, number);
  }
  [[nodiscard]] bool group_lives() const { return ::kill(-head_, 0) == 0; }
  [[nodiscard]] bool head_has_ended() const { return status_ >= 0; }
  [[nodiscard]] int status() const { return status_; }

 private:
  pid_t head_;
  int status_ = -1;
};

// Until it is time to kill what is left.
void monitor(Family& family, int rank_socket, int signals) {
  bool terminating = false;
  // A `tee` that the program leaves behind gets a moment to pass its last lines on.
  for (int ticks_left = 10; family.reap();) {
    if (family.head_has_ended() && (!family.group_lives() || (!terminating && --ticks_left < 0)))
      return;
    std::array waits{pollfd{rank_socket, POLLIN}, pollfd{signals, POLLIN}};
    // In Python, a library's thread may take the SIGCHLD.
    ::poll(waits.data(), waits.size(), family.head_has_ended() ? 10 : 1000);
    signalfd_siginfo caught{};
    while (::read(signals, &caught, sizeof caught) > 0) {
      if (caught.ssi_signo != SIGCHLD) tell_rank(rank_socket, KeeperEvent::Kind::job_signalled, 0);
    }
    if (waits[0].revents == 0) continue;
    if (char packet = 0; ::recv(rank_socket, &packet, 1, 0) <= 0) return;
    terminating = true;
    family.signal(SIGTERM);
    family.signal(SIGCONT);
  }
}

}  // namespace
}  // namespace hpsweep

void hpsweep_keep(int rank_socket, pid_t head) {
  using namespace hpsweep;
  struct sigaction by_default{}, earlier{};
  ::sigaction(SIGCHLD, &by_default, &earlier);  // If it is ignored, no status is kept.
  sigset_t wanted;
  ::sigemptyset(&wanted);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT}) ::sigaddset(&wanted, signal);
  const int signals = ::signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
  tell_rank(rank_socket, KeeperEvent::Kind::started, head);

  Family family(head);
  monitor(family, rank_socket, signals);
  for (; family.reap(); ::poll(nullptr, 0, 1)) {
    family.signal(SIGKILL);
    kill_own_children();
  }
  tell_rank(rank_socket, KeeperEvent::Kind::ended, family.status());
  ::close(signals);
  ::sigaction(SIGCHLD, &earlier, nullptr);
}
