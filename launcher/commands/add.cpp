#include "core/base/backoff.hpp"
#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/store/additions.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/status.hpp"
#include "launcher/system/streams.hpp"
#include "sweep/study/addition.hpp"
#include "sweep/study/configure.hpp"

namespace hpsweep {
namespace {

// Whether the running launch has taken the request.
bool await_taking(const fs::path& directory, const fs::path& request) {
  // The request stays on disk until a leader takes it, so it does no harm to stop waiting.
  constexpr double timeout_seconds = 15;
  std::error_code unknown;
  for (const Backoff backoff; fs::exists(request, unknown); sleep_seconds(0.1)) {
    if (!find_leader(directory) || backoff.waited() > timeout_seconds)
      return read_sweep(directory).history.changes().has_taken(request.filename());
  }
  return true;
}

}  // namespace

ExitStatus add_command(const Arguments& arguments) {
  if (arguments.point.empty() && !arguments.trials)
    reject(
        "give the new trial's values, as in lr=0.01, or pass --trials N; see hpsweep add --help");
  const fs::path directory = arguments.directory;
  History history = read_sweep(directory).history;
  const Config config = read_stored_config(history.jobs().last_launch()->config);
  for (const Added& waiting : read_additions(directory, history)) history.apply(waiting);

  const Added added = plan_addition(config, history, arguments.point, arguments.trials.value_or(1));
  const fs::path request = request_addition(directory, added);
  const char* noun = config.repeats > 1 ? "configuration" : "trial";
  const std::int64_t total = configuration_budget(config, history) + added.trials;
  write_out(fmt::format(
      "Added {}{}.{}\n",
      added.point ? "the point " + first_line(to_toml({*added.point}), 300)
                  : count_of(added.trials, noun),
      added.trials < arguments.trials ? ", as the " + config.search.name + " has no more points"
                                      : "",
      config.is_open_ended() ? "" : fmt::format(" That makes {} in all.", count_of(total, noun))));

  const bool taken = find_leader(directory) && await_taking(directory, request);
  if (find_leader(directory)) {
    write_out(taken ? "The running sweep has received the request.\n"
                    : "The running sweep has not seen the request yet, but will when the file "
                      "system has caught up.\n");
  } else if (!taken || read_status(directory).state != SweepState::done) {
    const auto& closed = history.jobs().closed();
    write_out(fmt::format(
        "The sweep is not running. To train what you have added, {}resume it: hpsweep {}\n",
        closed && closed->reason == Interruption::budget ? "raise sweep.budget and " : "",
        shell_quote((directory / layout::config).string())));
  }
  return ExitStatus::done;
}

}  // namespace hpsweep
