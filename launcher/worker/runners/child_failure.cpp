#include "launcher/worker/runners/child_failure.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <csignal>
#include <ranges>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/system/signals.hpp"

namespace hpsweep {
namespace {

void wait_for(double seconds, const std::function<bool()>& condition) {
  for (const Backoff backoff; !condition() && backoff.waited() < seconds;) backoff.pause();
}

[[noreturn]] void pause_with_the_job(TrialRun& run) {
  wait_for(2, [&] { return run.context().activity.winding_down.load(); });
  run.fail(Outcome::paused, "");
  throw TrialOver();
}

// A wrapper such as Apptainer undoes the ignoring of the time limit's warning, which then kills the
// program or a helper of it. A failure that only coincides with the warning recurs in the next job.
void pause_if_warning_killed(TrialRun& run, const Child& child) {
  constexpr double seconds_to_fail = 5;
  const auto was_warned = [] { return seconds_since_limit_signal() < seconds_to_fail; };
  if (std::ranges::any_of(limit_signals, [&](int signal) { return child.died_of(signal); }))
    wait_for(0.5, was_warned);
  if (was_warned()) pause_with_the_job(run);
}

// Python's debugger raises BdbQuit when it has no input.
std::string debugger_hint(const Config& config, TrialId trial, std::string_view cause) {
  if (cause.find("BdbQuit") == cause.npos || config.trial.entry.code.reads_input) return "";
  return fmt::format("; for breakpoint() to work, run the trial alone: hpsweep replay {} {}{}",
                     shell_quote(config.directory.string()), trial,
                     config.trial.sizing.most_ranks() > 1 ? " --set trial.ranks=1" : "");
}

}  // namespace

std::string last_error_line(std::string_view output) {
  static const RE2 error(R"((Error|Exception|Interrupt)(:|$)|(?i:error|fatal):)", RE2::Latin1);
  constexpr std::size_t longest_tail = 8 << 10;
  std::string tail(output.substr(output.size() - std::min(output.size(), longest_tail)));
  std::ranges::replace(tail, '\r', '\n');
  std::string_view chosen;
  const auto lines = split(tail, '\n');
  // Warnings at exit often follow a traceback.
  for (int left = 12; const std::string_view line : std::views::reverse(lines)) {
    if (trim(line).empty()) continue;
    const bool is_error = RE2::PartialMatch(std::string(line), error);
    if (chosen.empty() || is_error) chosen = trim(line);
    if (is_error || --left == 0) break;
  }
  return chosen.empty() ? "" : ": " + first_line(chosen, 600);
}

void pause_if_job_ends(TrialRun& run, Child& child) {
  child.has_ended();
  if (child.job_signalled() || child.died_of(SIGTERM) || child.died_of(SIGINT))
    pause_if_rank_signalled(run);
}

void pause_if_rank_signalled(TrialRun& run) {
  // SLURM signals the job's processes one after another, and a child may be the first.
  const auto rank_signalled = [] { return times_caught(SIGTERM) + times_caught(SIGINT) > 0; };
  wait_for(0.5, rank_signalled);
  if (rank_signalled()) pause_with_the_job(run);
}

void blame_child(TrialRun& run, Child& child, const std::string& cause) {
  static const RE2 caused_by_another_rank(
      "(?i)connection (reset|closed|refused)|broken "
      "pipe|gloo|nccl|Dist(Network|Store|Backend)Error",
      RE2::Latin1);
  // As TorchDistributedTrial is unwound on rank 0, it broadcasts what the others do not expect.
  const bool follows_objective = run.context().config.objective.returned && !run.is_root();
  if (follows_objective ||
      (run.context().comm().size() > 1 && RE2::PartialMatch(cause, caused_by_another_rank))) {
    wait_for(2, [&] { return run.cancelled() || run.root_has_left(); });
  }
  pause_if_job_ends(run, child);
  pause_if_warning_killed(run, child);
  throw Error(cause + debugger_hint(run.context().config, run.assignment().trial, cause));
}

}  // namespace hpsweep
