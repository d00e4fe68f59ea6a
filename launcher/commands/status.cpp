#include <unistd.h>

#include "core/base/backoff.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/json.hpp"
#include "launcher/views/status_text.hpp"

namespace hpsweep {
namespace {

std::string status_field(const SweepStatus& status, const std::string& name) {
  return name == "state"    ? status.state
         : name == "reason" ? status.reason
         : name == "signal" ? status.signal
         : name == "job"    ? status.sweep.history.last_launch()->job
                            : std::to_string(status.sweep.history.progress());
}

}  // namespace

ExitStatus status_command(const Arguments& arguments) {
  while (true) {
    const double began = steady_seconds();
    const SweepStatus status = read_status(arguments.directory);
    const bool redraws = arguments.monitor && !arguments.json && ::isatty(STDOUT_FILENO) != 0;
    write_out(arguments.json ? status_json(status)
              : arguments.get.empty()
                  ? (redraws ? "\033[H\033[2J" : "") + status_text(status, Terminal::current())
                  : status_field(status, arguments.get) + "\n");
    if (!arguments.monitor || !status.owner) return ExitStatus::done;
    // A login node is shared, so this takes a tenth of a core at most.
    sleep_seconds(std::max(2.0, 10 * (steady_seconds() - began)));
    if (!redraws && !arguments.json) write_out("\n");
  }
}

}  // namespace hpsweep
