#include <fcntl.h>

#include <cstdlib>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/system/streams.hpp"

namespace hpsweep {

ExitStatus init_command(const Arguments& arguments) {
  const fs::path templates = module_directory() / "templates";
  std::vector<fs::path> files = list_directory(templates / arguments.kind);
  std::erase_if(files, [](const fs::path& path) { return !fs::is_regular_file(path); });
  if (files.empty()) fail("{} has no templates; install hpsweep again", templates.string());
  for (const fs::path& file : files) {
    if (fs::exists(fs::symlink_status(file.filename()))) {
      reject("{} is here already; run hpsweep init in another directory, or move that file",
             file.filename().string());
    }
  }
  std::vector<std::string> names;
  for (const fs::path& file : files) {
    const std::string schema =
        file.extension() == ".toml"
            ? fmt::format("#:schema {}\n", (templates / "config.schema.json").string())
            : "";
    File(names.emplace_back(file.filename()), O_WRONLY | O_CREAT | O_EXCL)
        .write(schema + read_file(file).value());
  }
  write_out(fmt::format("Wrote {}.\n", join(names)));
  if (arguments.kind == "plugin") {
    const std::string build =
        fmt::format("cmake -B build -Dhpsweep_DIR={} && cmake --build build",
                    shell_quote((library_directory() / "cmake/hpsweep").string()));
    write_out(fmt::format("Building the plugin: {}\n", build));
    // NOLINTNEXTLINE(bugprone-command-processor): it is the line that the user is told to type.
    if (std::system(build.c_str()) != 0)
      fail("the plugin is not built; load CMake and a C++20 compiler, and run that command");
  }
  write_out("Run it:\n  hpsweep config.toml\n  hpsweep report runs/config\n");
  return ExitStatus::done;
}

}  // namespace hpsweep
