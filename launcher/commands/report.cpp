#include <algorithm>

#include "launcher/commands/commands.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/report/page.hpp"

namespace hpsweep {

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
  replace_file(path, report_page(directories));
  write_out(path.string() + "\n");
  return ExitStatus::done;
}

}  // namespace hpsweep
