#include <algorithm>

#include "core/base/backoff.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/queue.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/report/page.hpp"

namespace hpsweep {
namespace {

// The seconds until the next look, or nothing if no sweep is running or queued.
std::optional<double> pause_while_active(const std::vector<fs::path>& directories) {
  if (std::ranges::any_of(directories, [](const fs::path& it) { return !!find_leader(it); }))
    return 2;
  Queue queue;
  const bool is_queued = std::ranges::any_of(directories, [&](const fs::path& directory) {
    const SweepStatus status = read_status(directory);
    return status.owner || !queue.jobs_for(directory, &status).empty();
  });
  return is_queued ? std::optional(seconds_between_looks_at_queue) : std::nullopt;
}

void keep_current(const fs::path& path, const std::vector<fs::path>& directories) {
  std::ranges::for_each(directories, await_beginning);
  Watch watch{random_name()};
  std::string written;
  do {
    const double began = steady_seconds();
    // This comes first, so that the last page has the sweeps' ends.
    const auto pause = pause_while_active(directories);
    watch.goes_on = pause.has_value();
    std::string page = report_page(directories, watch);
    if (page != written) replace_file(path, page);
    if (written.empty()) write_out(path.string() + "\n");
    written = std::move(page);
    if (pause) sleep_seconds(std::max(*pause, pause_after(began)));
  } while (watch.goes_on);
}

}  // namespace

ExitStatus report_command(const Arguments& arguments) {
  std::vector<fs::path> directories{arguments.directory};
  for (const std::string& given : arguments.more_directories) {
    const fs::path directory = sweep_directory(given);
    std::error_code missing;
    const auto is_same = [&](const fs::path& it) { return fs::equivalent(it, directory, missing); };
    if (std::ranges::none_of(directories, is_same)) directories.push_back(directory);
    if (directories.size() > most_compared_sweeps)
      reject("a report compares up to {} sweeps; name fewer", most_compared_sweeps);
  }
  fs::path path = directories[0] / (directories.size() > 1 ? "comparison.html" : layout::report);
  if (!arguments.output.empty()) {
    path = arguments.output;
    // So that a slip cannot replace a config or a journal.
    if (path.extension() != ".html")
      reject("--output {} is not an HTML file; give a name that ends in .html", arguments.output);
  }
  if (arguments.watch) {
    keep_current(path, directories);
    return ExitStatus::done;
  }
  replace_file(path, report_page(directories));
  write_out(path.string() + "\n");
  return ExitStatus::done;
}

}  // namespace hpsweep
