#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "slurm/allocation.hpp"
#include "slurm/ask.hpp"
#include "slurm/schedulers.hpp"

namespace hpsweep::slurm {
namespace {

std::string ask_squeue(const std::string& job_id, const std::string& format) {
  if (job_id.empty() || job_id.find_first_not_of("0123456789_") != job_id.npos) return "";
  return ask({"squeue", "--noheader", "--all", "--states=all", "--jobs=" + job_id, format});
}

// The id of an array's last task stands for the whole array too.
std::string own_job(const Environment& environment) {
  const std::string id = text_of(environment, "SLURM_JOB_ID");
  const bool is_shared = !id.empty() && id == text_of(environment, "SLURM_ARRAY_JOB_ID");
  return is_shared ? id + "_" + text_of(environment, "SLURM_ARRAY_TASK_ID") : id;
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
  if (const auto left = seconds_left_in_other_job(environment)) return asked_at + *left;
  const std::string answer = ask_squeue(own_job(environment), "--format=%L");
  std::optional<double> earliest;
  for (const std::string_view line : split(answer, '\n')) {
    const auto left = parse_slurm_time(line);
    if (left && (!earliest || asked_at + *left < *earliest)) earliest = asked_at + *left;
  }
  return earliest;
}

int cpus_per_task_of_job(const Environment& environment) {
  const std::string answer = ask_squeue(own_job(environment), "--Format=cpus-per-task");
  return parse_number<int>(answer).value_or(0);
}

std::vector<ListedJob> listed_jobs() {
  const std::string answer =
      ask({"squeue", "--noheader", "--all", "--states=PENDING,CONFIGURING,RUNNING",
           "--user=" + std::to_string(::getuid()), "--format=%i\t%F\t%T\t%r\t%S\t%k"});
  std::vector<ListedJob> jobs;
  for (const std::string_view line : split(answer, '\n')) {
    const auto words = split(line, '\t');
    if (words.size() < 5 || !parse_number<std::int64_t>(words[1])) continue;
    const auto unless = [](std::string_view word, std::string_view none) {
      return std::string(word == none ? "" : word);
    };
    jobs.push_back({std::string(words[0]), std::string(words[1]), words[2] == "PENDING",
                    unless(words[3], "None"), unless(words[4], "N/A"),
                    std::string(words.size() > 5 ? words[5] : "")});
  }
  return jobs;
}

bool job_is_gone(const std::string& job_id) {
  const std::string answer = ask_squeue(job_id, "--format=%T");
  return answer.ends_with("Invalid job id specified") ||
         std::ranges::all_of(split(answer, '\n'), runs_nothing);
}

}  // namespace hpsweep::slurm
