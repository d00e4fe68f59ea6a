#include <algorithm>

#include "core/base/backoff.hpp"
#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/store/queue.hpp"
#include "launcher/system/streams.hpp"

namespace hpsweep {
namespace {

// What a log has gained. A long log loses its middle, and its tail then begins somewhere in what
// has been seen, or after that.
std::string_view unseen_part(std::string_view seen, std::string_view log) {
  if (log.starts_with(seen)) return log.substr(seen.size());
  const std::size_t gap = log.find(layout::log_gap);
  if (gap == log.npos) return log;
  const std::string_view tail = log.substr(gap + layout::log_gap.size());
  const std::string_view start = tail.substr(0, 64);
  for (std::size_t at = seen.find(start, seen.size() - std::min(seen.size(), tail.size()));
       at != seen.npos; at = seen.find(start, at + 1)) {
    if (tail.starts_with(seen.substr(at))) return tail.substr(seen.size() - at);
  }
  return log.substr(std::min(gap, seen.size()));
}

class LogPrinter {
 public:
  explicit LogPrinter(fs::path path) : path_(std::move(path)) {}

  void print_news() {
    constexpr std::size_t most_bytes = 8 * layout::log_end_bytes;
    refresh_names(path_.parent_path());
    auto log = read_file(path_, most_bytes);
    if (!log && errno != ENOENT && errno != ESTALE) fail_on_file("read", path_, errno);
    if (!log) return;
    write_out(std::string(unseen_part(seen_, *log)));
    seen_ = std::move(*log);
  }

  void follow_for(double seconds) {
    for (const Backoff pause; pause.waited() < seconds; print_news()) sleep_seconds(0.25);
  }

  [[nodiscard]] bool is_empty() const { return seen_.empty(); }

 private:
  fs::path path_;
  std::string seen_;
};

// The seconds until the next look, or nothing if the trial will not print again by itself.
std::optional<double> pause_while_it_may_print(const SweepStatus& status, TrialId trial) {
  const auto& [config, history] = status.sweep;
  if (trial < history.size() && history[trial].ended()) return std::nullopt;
  if (status.owner) return 0;
  if (Queue().jobs_for(config.directory, &status).empty()) return std::nullopt;
  return seconds_between_looks_at_queue;
}

}  // namespace

ExitStatus logs_command(const Arguments& arguments) {
  const fs::path directory = arguments.directory;
  if (arguments.watch) await_beginning(directory);
  double began = steady_seconds();
  SweepStatus status = read_status(directory);
  // A trial that is followed need not have begun.
  const TrialId number = parse_number<TrialId>(arguments.named_trial).value_or(-1);
  const TrialId trial = arguments.watch && number >= 0 && pause_while_it_may_print(status, number)
                            ? number
                            : named_trial(status.sweep, arguments);
  LogPrinter printer(directory / layout::log(trial));
  printer.print_news();
  for (auto pause = arguments.watch ? pause_while_it_may_print(status, trial) : std::nullopt;
       pause;) {
    printer.follow_for(std::max(*pause, pause_after(began)));
    began = steady_seconds();
    status = read_status(directory);
    pause = pause_while_it_may_print(status, trial);
    // The log is written in the background, and NFS shows it once it has been closed.
    if (!pause && running_owner(directory)) printer.follow_for(layout::log_open_seconds + 0.5);
  }
  if (trial >= status.sweep.history.size()) reject("the sweep has ended without a trial {}", trial);
  printer.print_news();
  if (printer.is_empty())
    write_error(fmt::format("hpsweep: trial {} has printed nothing\n", trial));
  return ExitStatus::done;
}

}  // namespace hpsweep
