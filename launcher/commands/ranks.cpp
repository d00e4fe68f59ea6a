#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/startup/mpi_search.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/batch_script_files.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/system/procfs.hpp"
#include "launcher/system/streams.hpp"
#include "slurm/mpi_choice.hpp"

// Each mpirun treats signals and exit statuses in its own way, and Open MPI's kills the ranks at a
// Ctrl-C. So mpirun gets a session of its own, and this process deals with the ranks directly.
namespace hpsweep {
namespace {

void refuse_wrong_place(int ranks) {
  const slurm::Environment environment = slurm::current_environment();
  const slurm::Allocation allocation = slurm::read_allocation(environment);
  // A shell from `srun --pty` is a step of one task, in which mpirun may start more.
  if (slurm::needs_mpi(allocation))
    reject("srun or mpirun has started several ranks already; leave --ranks out");
  // One rank needs no mpirun, and the findings name what it leaves idle.
  if (ranks > 1 && allocation.in_job() &&
      (allocation.node.empty() || slurm::job_nodes(environment).size() > 1)) {
    reject(
        "--ranks uses only this machine, and not the nodes of job {}; leave it out, and start "
        "hpsweep with the launcher that hpsweep --version names",
        allocation.job_id);
  }
}

std::vector<std::string> command_for(int ranks, const std::vector<std::string>& words) {
  std::vector<std::string> command = mpirun_command(ranks);
  command.push_back(program_path());
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--ranks") {
      ++word;
    } else if (!word->starts_with("--ranks=")) {
      command.push_back(*word);
    }
  }
  return command;
}

pid_t start_in_own_session(std::vector<std::string> command, const sigset_t& mask) {
  const std::vector<char*> arguments = c_strings(command);
  const pid_t child = ::fork();
  if (child < 0) fail_on_file("start", command.front(), errno);
  if (child > 0) return child;
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  ::execv(arguments.front(), arguments.data());
  write_error(fmt::format("hpsweep: cannot start {}\n", command.front()));
  ::_exit(static_cast<int>(ExitStatus::failed));
}

// Returns whether there was a rank among the descendants of `parent`.
bool signal_ranks(pid_t parent, int signal) {
  bool has_found = false;
  for (const fs::path& process : list_directory("/proc")) {
    const auto pid = parse_number<pid_t>(process.filename().native());
    const auto info = pid ? process_info(*pid) : std::nullopt;
    if (!info || info->parent != parent) continue;
    std::error_code gone;
    const bool is_rank = fs::equivalent(process / "exe", "/proc/self/exe", gone);
    has_found |= is_rank ? ::kill(*pid, signal) == 0 : signal_ranks(*pid, signal);
  }
  return has_found;
}

sigset_t signals_to_await() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2})
    ::sigaddset(&signals, signal);
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) ::sigaddset(&signals, SIGHUP);  // As under nohup.
  return signals;
}

}  // namespace

std::optional<ExitStatus> run_as_ranks(int ranks, const std::vector<std::string>& words) {
  refuse_wrong_place(ranks);
  if (ranks == 1) return std::nullopt;
  std::vector<std::string> command = command_for(ranks, words);
  std::string folder = fs::temp_directory_path() / "hpsweep-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) fail_on_file("make", folder, errno);
  stand_in_for_batch_script(folder);

  const sigset_t signals = signals_to_await();
  sigset_t before;
  ::sigprocmask(SIG_BLOCK, &signals, &before);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t mpirun = start_in_own_session(std::move(command), before);
  int ending = 0;
  bool was_signalled = false;
  while (::waitpid(mpirun, &ending, WNOHANG) == 0) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal <= 0 || signal == SIGCHLD) continue;
    was_signalled = true;
    if (!signal_ranks(mpirun, signal == SIGHUP ? SIGTERM : signal)) ::kill(mpirun, SIGTERM);
  }
  const auto mpiruns =
      static_cast<ExitStatus>(WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending));
  const ExitStatus status =
      status_left_by_rank_zero().value_or(was_signalled ? ExitStatus::interrupted : mpiruns);
  fs::remove_all(folder);
  return status;
}

}  // namespace hpsweep
