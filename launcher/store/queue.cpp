#include "launcher/store/queue.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/base/backoff.hpp"
#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/streams.hpp"

namespace hpsweep {
namespace {

fs::path barred_list(const fs::path& directory) { return directory / layout::jobs / "stopped"; }
fs::path submission_mark(const fs::path& directory) {
  return directory / layout::jobs / "submitted";
}

std::string comment_for(const fs::path& directory) {
  std::error_code unknown;
  const fs::path path = fs::weakly_canonical(fs::absolute(directory) / "", unknown);
  return "hpsweep:" + first_line((path / "").parent_path().native(), 900);
}

bool is_barred(const fs::path& directory, const std::string& job) {
  const std::string barred = read_file(barred_list(directory)).value_or("");
  return std::ranges::count(split(barred, '\n'), job) > 0;
}

bool has_taken_part(const slurm::ListedJob& job, const History& history) {
  return std::ranges::any_of(history.jobs().all(), [&](const JobRecord& it) {
    return it.joined.job == job.array || it.joined.array == job.array;
  });
}

}  // namespace

// The directory may be one that only the compute nodes can write.
std::string expect_job(const fs::path& directory) {
  std::error_code unwritable;
  fs::create_directories(directory / layout::jobs, unwritable);
  File::try_open(submission_mark(directory), O_WRONLY | O_CREAT);
  return comment_for(directory);
}

bool expects_job(const fs::path& directory) { return is_there(submission_mark(directory)); }

bool has_journal(const fs::path& directory) {
  refresh_names(directory);
  // A job creates the file a moment before it records its launch on the second line.
  constexpr std::size_t past_first_line = 64;
  const auto head = read_file(directory / layout::journal, past_first_line);
  return head && head->size() == past_first_line;
}

std::vector<slurm::ListedJob> Queue::jobs_for(const fs::path& directory,
                                              const SweepStatus* status) {
  if ((status && status->owner) || !expects_job(directory)) return {};
  if (!jobs_) jobs_ = slurm::listed_jobs();
  const std::string comment = comment_for(directory);
  std::vector<slurm::ListedJob> own;
  std::ranges::copy_if(*jobs_, std::back_inserter(own), [&](const slurm::ListedJob& job) {
    if (job.comment != comment || is_barred(directory, job.array)) return false;
    if (!status || !has_taken_part(job, status->sweep.history)) return true;
    // Otherwise it is on its way out, or is the rest of an array that has nothing left to do.
    return job.is_pending && status->state != SweepState::done;
  });
  return own;
}

void await_beginning(const fs::path& directory) {
  for (int look = 0; !has_journal(directory); ++look) {
    const auto jobs = Queue().jobs_for(directory);
    if (jobs.empty()) return;
    if (look == 0) write_error(fmt::format("hpsweep: waiting for job {}\n", jobs.front().id));
    for (const Backoff pause;
         pause.waited() < seconds_between_looks_at_queue && !has_journal(directory);)
      sleep_seconds(1);
  }
}

void bar_queued_jobs(const fs::path& directory) {
  const std::string comment = comment_for(directory);
  std::string ids;
  for (const slurm::ListedJob& job : slurm::listed_jobs()) {
    // SLURM 24.11 requeues a job that was once preempted when it next ends, also after a stop.
    if (job.is_pending || job.comment == comment) ids += job.array + "\n";
  }
  if (ids.empty()) return;
  make_directories(directory / layout::jobs);
  replace_file(barred_list(directory), ids);
}

void refuse_barred_job(const fs::path& directory) {
  const std::string job = environment_variable("SLURM_ARRAY_JOB_ID")
                              .value_or(environment_variable("SLURM_JOB_ID").value_or(""));
  if (job.empty()) return;
  refresh_names(directory / layout::jobs);
  if (!is_barred(directory, job)) return;
  throw Error(
      fmt::format("job {} does not start, since hpsweep stop was run after it was submitted; "
                  "submit it again to resume",
                  job),
      ExitStatus::interrupted);
}

}  // namespace hpsweep
