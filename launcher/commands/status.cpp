#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/output/json.hpp"
#include "launcher/output/summary.hpp"
#include "launcher/process/streams.hpp"

namespace hpsweep {
namespace {

std::string state_text(const SweepStatus& status) {
  if (status.owner) return "running as " + status.owner->description();
  if (status.state == "done") return "done";
  const std::string why = status.state == "dead"   ? "it was killed, or crashed"
                          : !status.error.empty()  ? status.error
                          : !status.signal.empty() ? status.signal
                                                   : status.reason;
  return fmt::format("{} ({}); the command that started it resumes it", status.state, why);
}

std::string status_text(const SweepStatus& status) {
  const auto& [config, history] = status.sweep;
  return fmt::format("{}: {}\nState: {}\nTrials: {}; {} in all\n{}{}{}", config.name,
                     plan_text(config), state_text(status), counts_text(history),
                     count_of(history.epochs_done(), "epoch"), failures_text(history),
                     best_trials_text(config, history), winner_text(config, history));
}

}  // namespace

ExitStatus status_command(const Arguments& arguments) {
  SweepStatus status = read_status(arguments.directory);
  status.sweep.config.directory = arguments.directory;  // It may have been moved.
  if (arguments.get.empty()) {
    write_out(arguments.json ? status_json(status) : status_text(status));
  } else {
    write_out((arguments.get == "state"    ? status.state
               : arguments.get == "reason" ? status.reason
               : arguments.get == "signal" ? status.signal
                                           : std::to_string(status.sweep.history.progress())) +
              "\n");
  }
  return ExitStatus::done;
}

}  // namespace hpsweep
