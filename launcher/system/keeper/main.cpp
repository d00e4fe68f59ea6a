// trial-keeper DIRECTORY PROGRAM [ARGUMENT...] runs a trial's program, and sees to it that none of
// its descendants outlives it or the rank, however either ends. Orphans come to this process, so
// one that has left its process group is found too. It uses the C library alone, since it runs
// with the trial's LD_LIBRARY_PATH.
//
// trial-keeper --adopt PID does the same for a child that it already has, in a fork server's child.
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "launcher/system/keeper/keep.hpp"

namespace {

using Kind = hpsweep::KeeperEvent::Kind;
constexpr int rank_socket = STDIN_FILENO;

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
  hpsweep::tell_rank(socket, arrived ? Kind::bad_program : Kind::bad_directory, errno);
  ::_exit(127);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  hpsweep::for_each_number_in("/proc/self/fd", [](int descriptor, int listing) {
    if (descriptor > hpsweep::program_input && descriptor != listing) ::close(descriptor);
  });
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);

  const bool adopts = std::strcmp(argv[1], "--adopt") == 0;
  const pid_t keeper = ::getpid(),
              head = adopts ? static_cast<pid_t>(std::strtol(argv[2], nullptr, 10)) : ::fork();
  if (head == 0) become_program(keeper, argv[1], argv + 2);
  if (head < 0) {
    hpsweep::tell_rank(rank_socket, Kind::bad_program, errno);
    return 1;
  }
  hpsweep_keep(rank_socket, head);
}
