// trial-keeper DIRECTORY PROGRAM [ARGUMENT...] runs a trial's program, and sees to it that none of
// its descendants outlives it or the rank, however either ends. Orphans come to this process, so
// one that has left its process group is found too. It uses the C library alone, since it runs
// with the trial's LD_LIBRARY_PATH.
//
// trial-keeper --adopt PID does the same for a child that it already has, in a fork server's child.
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "launcher/system/keeper_events.hpp"

namespace {

using Kind = hpsweep::KeeperEvent::Kind;
constexpr int rank_socket = STDIN_FILENO;

void tell(int socket, Kind kind, int value) {
  const hpsweep::KeeperEvent event{kind, value};
  ::send(socket, &event, sizeof event, MSG_NOSIGNAL);
}

template <class Visit>
void for_each_number_in(const char* directory, Visit visit) {
  DIR* listing = ::opendir(directory);
  if (listing == nullptr) return;
  while (const dirent* entry = ::readdir(listing)) {
    const auto number = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (number > 0) visit(number, ::dirfd(listing));
  }
  ::closedir(listing);
}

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

[[noreturn]] void become_program(pid_t keeper, const char* directory, char** command) {
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != keeper) ::_exit(1);
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  // SLURM's and LSF's warnings of the time limit may go to every process of the job.
  std::signal(SIGUSR1, SIG_IGN);
  if (std::getenv("LSB_JOBID") != nullptr) std::signal(SIGUSR2, SIG_IGN);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  const int socket = ::fcntl(rank_socket, F_DUPFD_CLOEXEC, 3);
  ::dup2(hpsweep::program_input, STDIN_FILENO);
  ::close(hpsweep::program_input);
  const bool arrived = ::chdir(directory) == 0;
  if (arrived) ::execvp(command[0], command);
  tell(socket, arrived ? Kind::bad_program : Kind::bad_directory, errno);
  ::_exit(127);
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
void monitor(Family& family, int signals) {
  bool terminating = false;
  // A `tee` that the program leaves behind gets a moment to pass its last lines on.
  for (int ticks_left = 10; family.reap();) {
    if (family.head_has_ended() && (!family.group_lives() || (!terminating && --ticks_left < 0)))
      return;
    std::array waits{pollfd{rank_socket, POLLIN}, pollfd{signals, POLLIN}};
    ::poll(waits.data(), waits.size(), family.head_has_ended() ? 10 : -1);
    signalfd_siginfo caught{};
    while (::read(signals, &caught, sizeof caught) > 0) {
      if (caught.ssi_signo != SIGCHLD) tell(rank_socket, Kind::job_signalled, 0);
    }
    if (waits[0].revents == 0) continue;
    if (char packet = 0; ::recv(rank_socket, &packet, 1, 0) <= 0) return;
    terminating = true;
    family.signal(SIGTERM);
    family.signal(SIGCONT);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  for_each_number_in("/proc/self/fd", [](int descriptor, int listing) {
    if (descriptor > hpsweep::program_input && descriptor != listing) ::close(descriptor);
  });
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t wanted;  // The rank has blocked them all.
  ::sigemptyset(&wanted);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT}) ::sigaddset(&wanted, signal);
  const int signals = ::signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);

  const bool adopts = std::strcmp(argv[1], "--adopt") == 0;
  const pid_t keeper = ::getpid(),
              head = adopts ? static_cast<pid_t>(std::strtol(argv[2], nullptr, 10)) : ::fork();
  if (head == 0) become_program(keeper, argv[1], argv + 2);
  tell(rank_socket, head < 0 ? Kind::bad_program : Kind::started, head < 0 ? errno : head);
  if (head < 0) return 1;

  Family family(head);
  monitor(family, signals);
  for (; family.reap(); ::poll(nullptr, 0, 1)) {
    family.signal(SIGKILL);
    kill_own_children();
  }
  tell(rank_socket, Kind::ended, family.status());
}
