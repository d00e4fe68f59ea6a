#include "slurm/ask.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "core/base/duration.hpp"
#include "core/base/files.hpp"
#include "core/base/text.hpp"

namespace hpsweep::slurm {
namespace {

constexpr double timeout_seconds = 3;  // A busy controller keeps squeue retrying for minutes.
constexpr std::size_t longest_answer = 1 << 24;

std::optional<pid_t> start_command(std::vector<std::string>& command, int output) {
  const std::vector<char*> arguments = c_strings(command);
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // The user's default filters could hide the job.
    if (!std::string_view(*entry).starts_with("SQUEUE_")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  if (posix_spawn_file_actions_init(&actions) != 0) return std::nullopt;
  pid_t child = 0;
  const bool started = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
                       posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) == 0 &&
                       posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(),
                                    environment.data()) == 0;
  posix_spawn_file_actions_destroy(&actions);
  return started ? std::optional(child) : std::nullopt;
}

std::optional<std::string> read_in_time(int input) {
  const double deadline = steady_seconds() + timeout_seconds;
  std::string text;
  while (text.size() < longest_answer) {
    const double left = deadline - steady_seconds();
    if (left <= 0) break;
    pollfd wanted{.fd = input, .events = POLLIN};
    if (poll(&wanted, 1, static_cast<int>(left * 1000) + 1) <= 0) continue;
    std::array<char, 4096> buffer;
    const ssize_t size = read(input, buffer.data(), buffer.size());
    if (size == 0) return text;
    if (size > 0) text.append(buffer.data(), size);
  }
  return std::nullopt;
}

}  // namespace

std::string ask(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const File input(ends[0], "a pipe from " + command.front());
  const auto child = start_command(command, ends[1]);
  close(ends[1]);
  if (!child) return "";
  const auto answer = read_in_time(input.descriptor());
  kill(*child, SIGKILL);  // It has closed its output, or has timed out.
  while (waitpid(*child, nullptr, 0) < 0 && errno == EINTR) continue;
  return std::string(trim(answer.value_or("")));
}

}  // namespace hpsweep::slurm
