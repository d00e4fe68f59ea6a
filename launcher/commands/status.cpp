#include <unistd.h>

#include "core/base/backoff.hpp"
#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/store/additions.hpp"
#include "launcher/store/journal_file.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/store/queue.hpp"
#include "launcher/store/trial_list.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/json.hpp"
#include "launcher/views/status_text.hpp"
#include "launcher/views/sweep_list.hpp"

namespace hpsweep {
namespace {

std::string status_field(const SweepStatus& status, const std::string& name) {
  const History& history = status.sweep.history;
  return name == "state"    ? word_for(status.state)
         : name == "reason" ? word_for(status.reason)
         : name == "signal" ? status.signal
         : name == "job"    ? history.jobs().latest_leader().joined.job
                            : std::to_string(history.jobs().progress());
}

// A job that is requeued or starts again keeps its number. Its progress adds up over all its
// starts, and the other fields are those of its latest start.
std::string job_field(const SweepStatus& status, const std::string& name, const std::string& id) {
  const JobRecord* latest = nullptr;
  std::int64_t progress = 0;
  for (const JobRecord& job : status.sweep.history.jobs().all()) {
    if (job.joined.job != id) continue;
    latest = &job;
    progress += job.progress;
  }
  if (name == "progress") return std::to_string(progress);
  if (name == "job") return latest ? id : "";
  if (!latest) return status_field(status, name);
  const Left left = latest->left.value_or(Left{});
  if (name == "state")
    return left.state == JobEnd::failed ? word_for(JobEnd::interrupted)
                                        : job_state(status, *latest);
  if (name == "reason") return word_for(left.reason);
  return left.reason == Interruption::signal ? left.detail : "";
}

void print_trials(const fs::path& directory) {
  TrialList list;
  const auto [config, history] = read_sweep(
      directory, [&](const Record& record, const History& so_far) { list.take(record, so_far); });
  write_out(to_json(list.describe(config, history, 0)) + "\n");
}

// What one look has shown.
struct Look {
  std::string text;
  bool is_running = false, is_queued = false, has_asked_queue = false;
};

Look look_up_field(const Arguments& arguments) {
  const SweepStatus status = read_status(arguments.directory);
  const std::string field = arguments.job.empty() ? status_field(status, arguments.get)
                                                  : job_field(status, arguments.get, arguments.job);
  return {field + "\n", status.owner.has_value()};
}

Look look_at_sweep(const Arguments& arguments) {
  const fs::path directory = arguments.directory;
  if (!has_journal(directory)) {
    if (const auto jobs = Queue().jobs_for(directory); !jobs.empty()) {
      return {.text = arguments.json ? queued_json(directory, jobs)
                                     : "The sweep has not begun.\n" + queued_text(jobs),
              .is_queued = true};
    }
  }
  SweepStatus status = read_status(directory);
  status.queued = Queue().jobs_for(directory, &status);
  Look look{arguments.json ? status_json(status) : status_text(status, Terminal::current()),
            status.owner.has_value(), !status.queued.empty()};
  const auto waiting = std::ssize(read_additions(directory, status.sweep.history));
  if (waiting > 0 && !status.owner && !arguments.json)
    look.text += fmt::format("Waiting until the sweep is resumed: {} from hpsweep add.\n",
                             count_of(waiting, "request"));
  return look;
}

bool is_sweep(const fs::path& directory) {
  return is_there(directory / layout::journal) || expects_job(directory);
}

// A project's folder stands for its runs/.
std::vector<fs::path> sweeps_in(const fs::path& folder) {
  std::vector<fs::path> found;
  if (is_sweep(folder)) return found;
  for (const fs::path& parent : {folder, folder / "runs"}) {
    for (const fs::path& path : list_directory(parent)) {
      if (!is_sweep(path)) continue;
      found.push_back(path.lexically_normal());
      for (const fs::path& inner : list_directory(path)) {
        if (inner.filename().native().starts_with("replay-") && is_sweep(inner))
          found.push_back(inner.lexically_normal());
      }
    }
  }
  return found;
}

Look look_at_folder(const std::vector<fs::path>& directories, bool as_json) {
  Look look;
  Queue queue;
  SweepList list(as_json);
  for (const fs::path& directory : directories) {
    try {
      if (!has_journal(directory) && expects_job(directory)) {
        const auto jobs = queue.jobs_for(directory);
        list.add_unbegun(directory, jobs);
        look.is_queued |= !jobs.empty();
        continue;
      }
      SweepStatus status = read_status(directory);
      status.queued = queue.jobs_for(directory, &status);
      list.add(status);
      look.is_running |= status.owner.has_value();
      look.is_queued |= !status.queued.empty();
    } catch (const Error& error) {
      list.add_unreadable(directory, error.what());
    }
  }
  look.text = list.text();
  look.has_asked_queue = queue.has_asked();
  return look;
}

}  // namespace

ExitStatus status_command(const Arguments& arguments) {
  if (arguments.lists_trials) {
    print_trials(arguments.directory);
    return ExitStatus::done;
  }
  const bool is_for_people = !arguments.json && arguments.get.empty();
  const bool redraws = arguments.watch && is_for_people && ::isatty(STDOUT_FILENO) != 0;
  while (true) {
    const double began = steady_seconds();
    const std::vector<fs::path> sweeps = sweeps_in(arguments.directory);
    const Look look = !arguments.get.empty() ? look_up_field(arguments)
                      : sweeps.empty()       ? look_at_sweep(arguments)
                                             : look_at_folder(sweeps, arguments.json);
    write_out((redraws ? "\033[H\033[2J" : "") + look.text);
    if (!arguments.watch || !(look.is_running || look.is_queued)) return ExitStatus::done;
    sleep_seconds(
        std::max(look.is_queued || look.has_asked_queue ? seconds_between_looks_at_queue : 2,
                 pause_after(began)));
    if (!redraws && is_for_people) write_out("\n");
  }
}

}  // namespace hpsweep
