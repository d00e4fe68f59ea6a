#include <unistd.h>

#include "core/base/backoff.hpp"
#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/store/additions.hpp"
#include "launcher/store/journal_file.hpp"
#include "launcher/store/trial_list.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/json.hpp"
#include "launcher/views/status_text.hpp"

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

}  // namespace

ExitStatus status_command(const Arguments& arguments) {
  if (arguments.lists_trials) {
    print_trials(arguments.directory);
    return ExitStatus::done;
  }
  while (true) {
    const double began = steady_seconds();
    const SweepStatus status = read_status(arguments.directory);
    const bool redraws = arguments.watch && !arguments.json && ::isatty(STDOUT_FILENO) != 0;
    write_out(arguments.json ? status_json(status)
              : arguments.get.empty()
                  ? (redraws ? "\033[H\033[2J" : "") + status_text(status, Terminal::current())
              : arguments.job.empty() ? status_field(status, arguments.get) + "\n"
                                      : job_field(status, arguments.get, arguments.job) + "\n");
    const auto waiting = std::ssize(read_additions(arguments.directory, status.sweep.history));
    if (waiting > 0 && !status.owner && !arguments.json && arguments.get.empty())
      write_out(fmt::format("Waiting until the sweep is resumed: {} from hpsweep add.\n",
                            count_of(waiting, "request")));
    if (!arguments.watch || !status.owner) return ExitStatus::done;
    // A login node is shared, so this takes a tenth of a core at most.
    sleep_seconds(std::max(2.0, 10 * (steady_seconds() - began)));
    if (!redraws && !arguments.json) write_out("\n");
  }
}

}  // namespace hpsweep
