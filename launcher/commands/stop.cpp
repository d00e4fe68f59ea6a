#include "core/base/backoff.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/store/notes.hpp"
#include "launcher/store/status.hpp"
#include "launcher/system/streams.hpp"

namespace hpsweep {

ExitStatus stop_command(const Arguments& arguments) {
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
  if (!status.owner) {
    if (trial)
      fail("the sweep in {} is not running; resume it, and then stop the trial",
           arguments.directory);
    write_out(fmt::format("The sweep is not running: it is {}.\n", status.state));
    return ExitStatus::done;
  }

  const fs::path request = request_stop(arguments.directory, trial);
  // A network file system may take a minute to show another node a new file.
  constexpr double timeout_seconds = 90;
  std::error_code unknown;
  for (const Backoff backoff; fs::exists(request, unknown); sleep_seconds(0.05)) {
    if (!find_leader(arguments.directory)) {
      fs::remove(request, unknown);
      write_out("The sweep has ended meanwhile.\n");
      return ExitStatus::done;
    }
    if (backoff.waited() > timeout_seconds)
      fail("{} does not take the request; end it with scancel", status.owner->description());
  }
  write_out(trial ? fmt::format("Trial {} is stopping.\n", *trial)
                  : "The sweep is stopping: its trials checkpoint at the end of their epochs.\n");
  return ExitStatus::done;
}

}  // namespace hpsweep
