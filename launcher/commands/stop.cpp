#include <fmt/ranges.h>

#include "core/base/backoff.hpp"
#include "core/base/fields.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/store/notes.hpp"
#include "launcher/store/queue.hpp"
#include "launcher/store/status.hpp"
#include "launcher/system/streams.hpp"

namespace hpsweep {

namespace {

// The request stays, for a job that wakes.
void fail_if_owner_is_silent(const fs::path& directory, std::optional<TrialId> trial) {
  const auto owner = possible_owner(directory);
  if (!owner) return;
  request_stop(directory, trial);
  fail(
      "{} does not answer: it has died, or its disk has stalled. If it wakes, it will find the "
      "request. To be sure, end it with scancel",
      owner->description());
}

std::string will_not_train(const std::vector<slurm::ListedJob>& jobs) {
  std::set<std::string> ids;
  for (const slurm::ListedJob& job : jobs) ids.insert(job.array);
  return fmt::format("Job {} will not train. To leave the queue, run: scancel {}\n",
                     fmt::join(ids, " and job "), fmt::join(ids, " "));
}

// Returns whether a job was waiting to begin the sweep.
bool stop_before_beginning(const fs::path& directory) {
  const auto jobs = Queue().jobs_for(directory);
  if (jobs.empty()) return false;
  bar_queued_jobs(directory);
  // It may be past the point at which it looks for the bar.
  if (!std::ranges::all_of(jobs, &slurm::ListedJob::is_pending))
    fail("job {} is just starting the sweep; run this again in a moment", jobs.front().id);
  write_out(will_not_train(jobs));
  return true;
}

}  // namespace

ExitStatus stop_command(const Arguments& arguments) {
  if (!arguments.trial && !has_journal(arguments.directory) &&
      stop_before_beginning(arguments.directory))
    return ExitStatus::done;
  const SweepStatus status = read_status(arguments.directory);
  const History& history = status.sweep.history;
  const auto trial = arguments.trial;
  if (trial && (*trial < 0 || *trial >= history.size())) {
    reject("{} has no trial {}; trials.csv lists those that have begun", arguments.directory,
           *trial);
  }
  if (trial && history[*trial].ended()) {
    write_out(fmt::format("Trial {} has already ended: {}.\n", *trial,
                          state_name(history[*trial].state)));
    return ExitStatus::done;
  }
  // The request stays until a job finds it, so it also reaches the tasks that are in the queue.
  const std::set<std::string> arrays = trial || status.state == SweepState::done
                                           ? std::set<std::string>{}
                                           : history.jobs().open_arrays();
  const std::string about_arrays =
      arrays.empty() ? ""
                     : fmt::format(
                           "Array tasks that are still in the queue will not train. To remove "
                           "them, run: scancel --state=PENDING {}\n",
                           fmt::join(arrays, " "));
  const auto queued = Queue().jobs_for(arguments.directory, &status);
  if (!trial && (status.state != SweepState::done || !queued.empty()))
    bar_queued_jobs(arguments.directory);
  if (!status.owner) {
    if (status.state == SweepState::dead) fail_if_owner_is_silent(arguments.directory, trial);
    if (trial)
      fail("the sweep in {} is not running; resume it, and then stop the trial",
           arguments.directory);
    if (!arrays.empty()) request_stop(arguments.directory, trial);
    write_out(
        fmt::format("The sweep is not running: it is {}.\n{}", word_for(status.state),
                    arrays.empty() && !queued.empty() ? will_not_train(queued) : about_arrays));
    return ExitStatus::done;
  }

  const fs::path request = request_stop(arguments.directory, trial);
  // A network file system may take a minute to show another node a new file.
  constexpr double timeout_seconds = 90;
  std::error_code unknown;
  for (const Backoff backoff; fs::exists(request, unknown); sleep_seconds(0.05)) {
    if (!find_leader(arguments.directory)) {
      fail_if_owner_is_silent(arguments.directory, trial);
      if (arrays.empty()) fs::remove(request, unknown);
      write_out("The sweep has ended meanwhile.\n" + about_arrays);
      return ExitStatus::done;
    }
    if (backoff.waited() > timeout_seconds)
      fail("{} has not reacted to the request to stop; end the job with scancel",
           status.owner->description());
  }
  write_out(trial ? fmt::format("Trial {} is stopping.\n", *trial)
                  : "The sweep is stopping: its trials checkpoint at the end of their epochs.\n" +
                        about_arrays);
  return ExitStatus::done;
}

}  // namespace hpsweep
