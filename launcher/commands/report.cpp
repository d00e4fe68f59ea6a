#include "launcher/commands/commands.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/streams.hpp"
#include "launcher/views/report/page.hpp"

namespace hpsweep {

ExitStatus report_command(const Arguments& arguments) {
  const fs::path path = fs::path(arguments.directory) / layout::report;
  replace_file(path, report_page(arguments.directory));
  write_out(path.string() + "\n");
  return ExitStatus::done;
}

}  // namespace hpsweep
