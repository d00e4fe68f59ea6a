#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "slurm/batch_options.hpp"

namespace hpsweep::slurm {
namespace {

// In these texts a line that starts with ## is kept only in a commented script.
constexpr std::string_view own_binding = R"sh(
## A shell that srun has started passes its own binding on to the jobs that it submits.
unset "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}"
)sh";

constexpr std::string_view submitted_config = R"(
## The config as it was submitted. A later edit of the file does not reach this job.
config() {{
  cat <<'{end}'
{config}{end}
}}
)";

constexpr std::string_view always_joins = R"sh(
## This job works on the sweep beside others.
joins=1
)sh";

constexpr std::string_view joins_in_array = R"sh(
## Under sbatch --array, the tasks work on the sweep together.
joins=${{SLURM_ARRAY_TASK_ID:-}}
)sh";

constexpr std::string_view srun_step = R"sh(
## --mpi joins the tasks into one MPI world, and --kill-on-bad-exit ends the step if one dies.
## Without --export=ALL, srun would inherit an --export=NONE that the job was submitted with.
## Some SLURM versions do not hand --cpus-per-task from the job to srun, so it is repeated.
start_ranks() {{
  {input}srun {mpi}--kill-on-bad-exit=1 --export=ALL --input=0 \
    ${{SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"}} \
    {command}
}}
)sh";

constexpr std::string_view mpirun_step = R"sh(
## Left alone, mpirun would pin each rank to one core; hpsweep divides the cores itself.
## mpirun starts its daemons by srun, which would inherit an --export=NONE of the job's.
start_ranks() {{
  {input}I_MPI_PIN=off SLURM_EXPORT_ENV=ALL mpirun --bind-to none \
    {command}
}}
)sh";

constexpr std::string_view train = R"sh(
## This script and hpsweep talk through two files, since not every launcher passes signals on, and
## srun exits with 1 if any process of any trial was killed for its memory.
export HPSWEEP_JOB_FILES={directory}/job-${{SLURM_JOB_ID:-$$}}
rm -f "$HPSWEEP_JOB_FILES".{{warning,status}}
warned=0
trap 'warned=1 woken=1' USR1 USR2
set +e
train() {{
  (trap '' USR1 USR2 && start_ranks) &
  local step=$! woken=1
  while ((woken)); do
    woken=0
    ((warned)) && touch "$HPSWEEP_JOB_FILES.warning" 2>/dev/null
    wait "$step"
    status=$?
  done
  launcher_status=$status
  [[ -s $HPSWEEP_JOB_FILES.status ]] && status=$(<"$HPSWEEP_JOB_FILES.status") may_retry=0
  rm -f "$HPSWEEP_JOB_FILES".{{warning,status}}
}}
)sh";

// Until the job has opened the sweep, the directory may hold an earlier sweep, whose progress must
// not count for this job.
constexpr std::string_view first_start = R"sh(
## These flags hold until this job has opened the sweep, and not after it has submitted itself again.
resubmitted=${{1:-}}
first_flags() {{ [[ $resubmitted || $(sweep job) = "${{SLURM_JOB_ID:-none}}" ]] || echo {first_flags}; }}
)sh";

// A sweep that has just crashed may still read as running, until its lock goes stale.
constexpr std::string_view restart_loop = R"sh(
## The last task of an array has the id of the whole array.
job=${{SLURM_JOB_ID:-}}
[[ $job = "${{SLURM_ARRAY_JOB_ID:-none}}" ]] && job+=_$SLURM_ARRAY_TASK_ID

sweep() {{ {program} status {directory} ${{joins:+--job "${{SLURM_JOB_ID:-}}"}} --get "$1" 2>/dev/null; }}
progress() {{ {unless_first}sweep progress || echo 0; }}
## Progress is a trial ended or a checkpoint stored. Without any, trying again would never end.
need_progress() {{
  (($(progress) > $1)) && return
  echo "hpsweep: not starting again, since the sweep made no progress" >&2
  exit "$status"
}}
## A crash is held against its trial only at the next start, so one restart needs no progress.
may_restart() {{
  (($(progress) > step_began)) && spare=1 && return
  ((spare--)) || need_progress "$step_began"
}}
## When one task dies, SLURM sends the others the same SIGTERM as for scancel.
task_died() {{ ((launcher_status != 75)) && scontrol show job "$job" 2>&1 | grep -q JobState=RUNNING; }}
preempted() {{ SLURM_TIME_FORMAT=standard scontrol show job "$job" 2>&1 | grep 'PreemptTime=[0-9]' >&2; }}

## A requeued job reuses its step numbers, and SLURM cannot launch a step whose files are still on a
## node. So its first step gets a second try, unless hpsweep has ended that step by itself.
may_retry=${{SLURM_RESTART_COUNT:-0}}
job_began=$(progress) spare=1
while true; do
  step_began=$(progress)
  train
  outcome=$status:$(sweep state):$(sweep reason):$(sweep signal)
  [[ $outcome = [023]:* || $outcome = *:stop: ]] && exit "$status" # done, refused or stopped
  preempted && break
  ((may_retry)) && may_retry=0 && continue
  case $outcome in
    *:deadline:* | *:signal:SIGUSR[12]) need_progress "$job_began" && break ;; # out of time
    *:stalled:*) need_progress "$step_began" ;; # hung
    *:dead::* | *:running::*) may_restart ;; # crashed
    *:signal:SIGTERM) if task_died; then may_restart; else exit "$status"; fi ;; # crashed or cancelled
    *) exit "$status" ;; # cancelled or failed
  esac
done

## The next job resumes from the checkpoints. Where requeueing is refused, this script is
## submitted again: $0 is SLURM's copy of it.
scontrol requeue "$job" ||
  sbatch --dependency="afterany:$job" ${{SLURM_ARRAY_TASK_ID:+"--array=$SLURM_ARRAY_TASK_ID"}} "$0"{resubmitted}
exit 75
)sh";

std::string with_comments(std::string_view text, bool commented) {
  std::string kept;
  for (const std::string_view line : split(text, '\n')) {
    const bool optional = line.starts_with("##");
    if (!optional || commented) kept += fmt::format("{}\n", line.substr(optional ? 1 : 0));
  }
  kept.pop_back();
  return kept;
}

// sbatch reads these lines itself: it knows quotes, backslashes and #, and expands nothing.
std::string directive(std::string_view name, std::string_view value = "") {
  if (value.empty()) return fmt::format("#SBATCH --{}\n", name);
  if (value.find_first_of(" \"'\\#") == std::string_view::npos) {
    return fmt::format("#SBATCH --{}={}\n", name, value);
  }
  std::string escaped;
  for (const char c : value) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return fmt::format("#SBATCH --{}=\"{}\"\n", name, escaped);
}

// In a file name SLURM gives % and \ a meaning, and / would need a directory.
std::string log_name(std::string name) {
  const auto is_awkward = [](unsigned char c) {
    return c < 0x80 && std::isalnum(c) == 0 && c != '-' && c != '.';
  };
  std::ranges::replace_if(name, is_awkward, '_');
  return name;
}

// SLURM may send the warning 60 s early, and even then half the job's time should have passed.
// A job under 3 minutes gets no warning, and goes by the deadline that hpsweep keeps itself.
std::optional<int> warning_lead_seconds(const BatchOptions& options) {
  const auto limit =
      parse_slurm_time(options.text("time-min").value_or(options.text("time").value_or("")));
  if (!limit) return 120;  // The partition's limit is unknown, and may be short.
  if (*limit < 180) return std::nullopt;
  return static_cast<int>(std::clamp(*limit / 12, 30.0, 600.0));
}

std::string header(const BatchJob& job, const BatchOptions& options) {
  std::string text = "#!/bin/bash\n";
  const auto explain = [&](std::string_view comment) {
    if (job.commented) text += fmt::format("# {}\n", comment);
  };
  const auto by_default = [&](std::string_view name, std::string_view value = "") {
    if (!options.mentions(name)) text += directive(name, value);
  };
  const std::string name = job.name.empty() ? "hpsweep" : first_line(job.name, 128);
  by_default("job-name", name);
  if (!job.comment.empty()) {
    explain("By this comment, hpsweep status finds the job in the queue.");
    by_default("comment", job.comment);
  }
  explain(options.gpus_per_rank() > 0
              ? "Each task is an MPI rank: one for each GPU, or for each share of a GPU."
              : "Each task is an MPI rank, and trains on its own --cpus-per-task.");
  for (const auto& option : options.all()) {
    if (option.on) text += directive(option.name, option.value);
  }
  explain("Before the time limit SLURM sends a warning; trials checkpoint, and the job requeues.");
  if (const auto lead = warning_lead_seconds(options)) {
    by_default("signal", fmt::format("{}USR1@{}", options.uses_mpirun() ? "B:" : "", *lead));
  }
  if (!options.text("no-requeue")) by_default("requeue");
  by_default("open-mode", "append");
  by_default("output", log_name(name) + (options.text("array") ? "-%A_%a.out" : "-%j.out"));
  return text;
}

std::string mpi_option(const BatchJob& job, const BatchOptions& options) {
  // The setup may load another MPI than the shell that submits has, so the job itself has to ask.
  if (!options.mpi() && !options.setup().empty())
    return fmt::format(R"sh("$({} --version | grep -oe '--mpi=.*' || echo --mpi=none)" )sh",
                       shell_quote(job.program));
  const std::string plugin = options.mpi().value_or(job.default_mpi);
  return plugin.empty() ? "" : "--mpi=" + shell_quote(plugin) + " ";
}

}  // namespace

std::string batch_script(const BatchJob& job) {
  const BatchOptions options(job);
  const std::string program = shell_quote(job.program);
  std::string command = program + " " + job.command;
  for (const std::string& argument : job.arguments) command += " " + shell_quote(argument);
  command += " ${joins:+--join}";
  const bool has_first_flags = !job.first_flags.empty();
  if (job.config_text) command += " --stdin";
  if (has_first_flags) command += " $(first_flags)";
  std::string config = job.config_text.value_or("");
  if (!config.ends_with('\n')) config += '\n';
  std::string end = "END";
  while (config.find(end) != config.npos) end += "_";

  std::string script = header(job, options);
  script += with_comments(own_binding, job.commented);
  if (!options.setup().empty()) script += "\n" + join(options.setup(), "\n") + "\n";
  std::string body;
  for (const std::string_view part :
       {job.config_text ? submitted_config : "", options.joins() ? always_joins : joins_in_array,
        has_first_flags ? first_start : "", options.uses_mpirun() ? mpirun_step : srun_step, train,
        restart_loop}) {
    body += with_comments(part, job.commented);
  }
  return script +
         fmt::format(fmt::runtime(body), fmt::arg("mpi", mpi_option(job, options)),
                     fmt::arg("command", command), fmt::arg("program", program),
                     fmt::arg("directory", shell_quote(job.directory)), fmt::arg("config", config),
                     fmt::arg("input", job.config_text ? "config | " : ""), fmt::arg("end", end),
                     fmt::arg("first_flags", join(job.first_flags, " ")),
                     fmt::arg("unless_first", has_first_flags ? "[[ -z $(first_flags) ]] && " : ""),
                     fmt::arg("resubmitted", has_first_flags ? " resubmitted" : ""));
}

}  // namespace hpsweep::slurm
