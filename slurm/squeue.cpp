#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "core/base/duration.hpp"
#include "core/base/files.hpp"
#include "core/base/text.hpp"
#include "slurm/allocation.hpp"

namespace hpsweep::slurm {
namespace {

constexpr double timeout_seconds = 3;  // A busy controller keeps squeue retrying for minutes.
constexpr std::size_t longest_answer = 1 << 16;

std::optional<pid_t> start_squeue(std::string job_id, std::string format, int output) {
  std::array<std::string, 4> words{"squeue", "--noheader", "--all", "--states=all"};
  job_id.insert(0, "--jobs=");
  format.insert(0, "--format=");
  std::vector<char*> arguments, environment;
  arguments.reserve(words.size() + 3);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.insert(arguments.end(), {job_id.data(), format.data(), nullptr});
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // The user's default filters could hide the job.
    if (!std::string_view(*entry).starts_with("SQUEUE_")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  if (posix_spawn_file_actions_init(&actions) != 0) return std::nullopt;
  pid_t child = 0;
  const bool started =
      posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
      posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) == 0 &&
      posix_spawnp(&child, "squeue", &actions, nullptr, arguments.data(), environment.data()) == 0;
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

// What squeue prints about the job, errors included; empty if it is missing or too slow.
std::string ask_squeue(const std::string& job_id, const std::string& format) {
  std::array<int, 2> ends{};
  if (!parse_number<std::uint32_t>(job_id) || pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const File input(ends[0], "a pipe from squeue");
  const auto child = start_squeue(job_id, format, ends[1]);
  close(ends[1]);
  if (!child) return "";
  const auto answer = read_in_time(input.descriptor());
  kill(*child, SIGKILL);  // It has said all, or had its time.
  while (waitpid(*child, nullptr, 0) < 0 && errno == EINTR) continue;
  return std::string(trim(answer.value_or("")));
}

bool runs_nothing(std::string_view state) {
  constexpr std::array<std::string_view, 10> states{
      "BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE",  "FAILED",
      "NODE_FAIL", "OUT_OF_MEMORY", "PENDING",   "PREEMPTED", "TIMEOUT"};
  return std::ranges::find(states, trim(state)) != states.end();
}

}  // namespace

std::optional<double> job_end_time(const Environment& environment) {
  const auto end = parse_number<std::int64_t>(text_of(environment, "SLURM_JOB_END_TIME"));
  if (end && *end > 0) return static_cast<double>(*end);
  // The time left, unlike the end time, does not depend on clocks or time zones agreeing.
  const double asked_at = unix_seconds();
  const std::string answer = ask_squeue(text_of(environment, "SLURM_JOB_ID"), "%L");
  std::optional<double> earliest;
  for (const std::string_view line : split(answer, '\n')) {
    const auto left = parse_slurm_time(line);
    if (left && (!earliest || asked_at + *left < *earliest)) earliest = asked_at + *left;
  }
  return earliest;
}

bool job_is_gone(const std::string& job_id) {
  const std::string answer = ask_squeue(job_id, "%T");
  return answer.ends_with("Invalid job id specified") ||
         std::ranges::all_of(split(answer, '\n'), runs_nothing);
}

}  // namespace hpsweep::slurm
