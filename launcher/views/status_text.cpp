#include "launcher/views/status_text.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <ranges>
#include <span>

#include "core/base/duration.hpp"
#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "launcher/views/amounts.hpp"
#include "launcher/views/summary.hpp"
#include "sweep/analysis/next_steps.hpp"
#include "sweep/analysis/progress.hpp"

namespace hpsweep {
namespace {

// How many bytes of the line fit in `width` columns. A character from U+3000 on counts as two.
std::size_t bytes_within(std::string_view line, std::size_t width) {
  std::size_t columns = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const auto byte = static_cast<unsigned char>(line[at]);
    columns += byte >= 0xe3 ? 2 : (byte & 0xc0) == 0x80 ? 0 : 1;
    if (columns > width) return at;
  }
  return line.size();
}

// A table loses its last columns, and any other line is wrapped.
std::string fitted(const std::string& text, std::optional<std::size_t> width, bool is_table) {
  if (!width || text.empty()) return text;
  std::string result;
  for (std::string_view line : split(std::string_view(text).substr(0, text.size() - 1), '\n')) {
    for (std::string_view indent;; indent = "    ") {
      std::size_t end = bytes_within(line, *width - indent.size());
      const std::size_t space = line.rfind(' ', end);
      if (end < line.size() && space != line.npos && space > end / 2) end = space;
      result += fmt::format("{}{}\n", indent, line.substr(0, end));
      line = trim(line.substr(end));
      if (line.empty() || is_table) break;
    }
  }
  return result;
}

std::string nodes_text(const std::vector<std::string>& nodes) {
  return nodes.size() <= 4 ? join(nodes)
                           : fmt::format("{} and {} more", nodes[0], nodes.size() - 1);
}

std::string job_text(const Joined& job) {
  std::string text = fmt::format("Job: {}{} in {}", job.job.empty() ? "" : job.job + ", ",
                                 count_of(job.ranks, "rank"), slots_text(job));
  if (job.allocation.gpus > 0) text += ", " + count_of(job.allocation.gpus, "GPU");
  if (!job.allocation.nodes.empty()) text += " on " + nodes_text(job.allocation.nodes);
  return text;
}

// The running jobs come first, and then the ended ones, the newest first.
std::string jobs_text(const SweepStatus& status) {
  constexpr std::size_t most = 20;
  const History& history = status.sweep.history;
  if (history.jobs().of_launch().size() < 2) return "";
  std::vector<const JobRecord*> jobs = history.jobs().present();
  for (const JobRecord& job : history.jobs().of_launch() | std::views::reverse) {
    if (job.left) jobs.push_back(&job);
  }
  std::vector<std::vector<std::string>> rows{
      {"job", "state", "slots", "training", "GPUs", "time left", "nodes"}};
  for (const JobRecord* job : std::span(jobs).first(std::min(most, jobs.size()))) {
    const Joined& joined = job->joined;
    const bool runs = status.owner && !job->left;
    std::string state = job_state(status, *job);
    if (runs && joined.name == history.jobs().leader()) state = "leading";
    if (job->left && job->left->reason != Interruption::none)
      state += " (" + word_for(job->left->reason) + ")";
    const auto training = std::ranges::count_if(history.trials().running(), [&](TrialId trial) {
      return runs && job->has_slot(history[trial].slot);
    });
    const double left =
        runs ? joined.allocation.deadline.value_or(INFINITY) - status.now : INFINITY;
    rows.push_back({!joined.array.empty() ? joined.array + "_" + joined.task
                    : joined.job.empty()  ? "-"
                                          : joined.job,
                    state, std::to_string(joined.slots), std::to_string(training),
                    std::to_string(joined.allocation.gpus),
                    std::isfinite(left) ? duration_text(std::max(0.0, left)) : "-",
                    nodes_text(joined.allocation.nodes)});
  }
  return "Jobs:\n" + aligned(rows) +
         (jobs.size() > most ? fmt::format("  and {} more\n", jobs.size() - most) : "");
}

std::string pace_text(const SweepStatus& status) {
  const auto& [config, history] = status.sweep;
  const Jobs& jobs = history.jobs();
  std::string text =
      jobs.of_launch().size() == 1 ? job_text(jobs.all().back().joined)
      : status.owner
          ? fmt::format("Running in {} with {}", count_of(std::ssize(jobs.present()), "job"),
                        count_of(jobs.slots(), "slot"))
          : fmt::format("Ran in {}", count_of(std::ssize(jobs.of_launch()), "job"));
  if (status.busy_share)
    text += fmt::format("; busy {:.0f}% of the time", 100 * *status.busy_share);
  text += fmt::format("\nTrials: {}; {} in all", counts_text(history), trained_text(history));
  if (status.seconds_left)
    text += fmt::format("; about {} left", duration_text(*status.seconds_left));
  if (status.seconds_to_deadline)
    text += fmt::format("; time limit in {}", duration_text(*status.seconds_to_deadline));
  if (status.spent) text += "\nBudget spent: " + spent_text(*config.budget, *status.spent);
  return text + "\n";
}

std::string running_text(const SweepStatus& status) {
  constexpr std::size_t most = 10;
  if (status.running.empty()) return "";
  const auto& [config, history] = status.sweep;
  const bool has_progress = measures_progress(history);
  std::vector<std::vector<std::string>> rows{
      {"trial", "slot", has_progress ? config.objective.progress.name : "epoch",
       "last sign of life", config.objective.metric}};
  const bool on_gpus = !history.trials().gpu().empty();
  if (on_gpus) rows[0].insert(rows[0].end(), {"GPU %", "GPU MiB"});
  for (const auto& [id, silent] :
       std::span(status.running).first(std::min(most, status.running.size()))) {
    const TrialRecord& trial = history[id];
    rows.push_back({std::to_string(id), std::to_string(trial.slot),
                    progress_number(has_progress ? trial.progress() : trial.epochs() + 1),
                    duration_text(silent) + " ago",
                    trial.score ? short_number(*trial.score) : "-"});
    for (const auto number : {trial.gpu.percent(), trial.gpu.memory_mb}) {
      if (on_gpus) rows.back().push_back(number ? fmt::format("{:.0f}", *number) : "-");
    }
  }
  return "Running:\n" + aligned(rows) +
         (status.running.size() > most
              ? fmt::format("  and {} more\n", status.running.size() - most)
              : "");
}

std::string code_versions_text(const History& history) {
  std::vector<std::string> versions;
  for (const CodeVersion& code : history.jobs().code_versions()) versions.push_back(code.text());
  return versions.empty() ? "" : fmt::format("Code: {}\n", join(versions, ", then "));
}

std::string findings_text(const History& history) {
  std::string text;
  for (const auto& [code, message, remedy] : history.jobs().findings())
    text += fmt::format("  {}: {}; {}\n", code, message, remedy);
  return text.empty() ? "" : "Findings:\n" + text;
}

}  // namespace

Terminal Terminal::current() {
  winsize size{};
  const bool is_terminal = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
  const auto width =
      parse_number<std::size_t>(environment_variable("COLUMNS").value_or("")).value_or(size.ws_col);
  return {
      width > 0 ? std::optional(std::max<std::size_t>(width, 20)) : std::nullopt,
      is_terminal && !environment_variable("NO_COLOR") && environment_variable("TERM") != "dumb"};
}

std::string queued_text(const std::vector<slurm::ListedJob>& jobs) {
  constexpr std::size_t most = 5;
  std::string text;
  for (const slurm::ListedJob& job : std::span(jobs).first(std::min(most, jobs.size()))) {
    text += job.is_pending ? fmt::format("Queued: job {} is pending{}{}\n", job.id,
                                         job.reason.empty() ? "" : " (" + job.reason + ")",
                                         job.start.empty() ? "" : ", and may start at " + job.start)
                           : fmt::format("Queued: job {} is starting\n", job.id);
  }
  return text + (jobs.size() > most ? fmt::format("  and {} more\n", jobs.size() - most) : "");
}

std::string state_text(const SweepStatus& status) {
  if (status.owner) {
    const bool stops =
        std::ranges::all_of(status.sweep.history.jobs().present(),
                            [](const JobRecord* job) { return job->stopping.has_value(); });
    return "running as " + status.owner->description() + (stops ? ", and stopping" : "");
  }
  if (const auto ending = early_ending(status.sweep.config, status.sweep.history))
    return fmt::format("done ({}); to go on, raise {} and run it again", ending->cause,
                       ending->key);
  if (status.state == SweepState::done) return "done";
  const std::string why = status.state == SweepState::dead ? "it was killed, or crashed"
                          : !status.error.empty()          ? status.error
                          : !status.signal.empty()         ? status.signal
                                                           : word_for(status.reason);
  const char* remedy = !status.queued.empty() ? "a job is queued to resume it"
                       : status.reason == Interruption::ranks
                           ? "resume it in such a job"
                           : "to resume it, run the same command again";
  return fmt::format("{} ({}); {}", word_for(status.state), why, remedy);
}

std::string status_text(const SweepStatus& status, const Terminal& terminal) {
  const auto& [config, history] = status.sweep;
  constexpr std::string_view bold = "1", red = "1;31", green = "1;32", yellow = "1;33";
  std::string text;
  // The first line gets the colour.
  const auto add = [&](const std::string& part, std::string_view colour, bool is_table = false) {
    std::string lines = fitted(part, terminal.width, is_table);
    if (terminal.colour && !colour.empty() && !lines.empty())
      lines = fmt::format("\033[{}m{}", colour, lines.insert(lines.find('\n'), "\033[0m"));
    text += lines;
  };
  add(fmt::format("{}: {}\n", config.name, plan_text(config, status.sweep.history)), bold);
  add(fmt::format("State: {}\n", state_text(status)), status.state == SweepState::dead ? red
                                                      : status.state == SweepState::interrupted
                                                          ? yellow
                                                          : green);
  add(queued_text(status.queued), green);
  add(pace_text(status), "");
  add(gpu_text(history), "");
  add(code_versions_text(history), "");
  add(repeated_epochs_text(config, history), yellow);
  add(ranks_text(config, history), yellow);
  add(findings_text(history), yellow);
  add(failures_text(history), red);
  add(jobs_text(status), bold, true);
  add(running_text(status), bold, true);
  add(best_trials_text(config, history), bold, true);
  add(winner_text(config, history), bold);
  return text;
}

}  // namespace hpsweep
