#include "launcher/commands/commands.hpp"

#include "launcher/startup/loading.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/system/streams.hpp"
#include "sweep/control/admission.hpp"

namespace hpsweep {

ConfigSource config_source(const Arguments& arguments) {
  return {.file = arguments.config,
          .overrides = arguments.overrides,
          .from_stdin = arguments.config_from_stdin,
          .join = arguments.join,
          .fresh = arguments.fresh,
          .retry_failed = arguments.retry_failed,
          .accept_changes = arguments.accept_changes};
}

void print_notes(const LoadedConfig& loaded) {
  for (const std::string& note : loaded.notes) write_error("hpsweep: " + note + "\n");
}

void warn_if_it_cannot_join(const LoadedConfig& loaded, const ConfigSource& source) {
  const fs::path& directory = loaded.config.directory;
  if ((!source.join && !find_named(loaded.config.slurm, "array")) || !running_owner(directory))
    return;
  const auto live = read_file(directory / layout::config, Document::most_bytes);
  if (const auto why = live ? why_cannot_join(*live, loaded.text) : std::nullopt)
    write_error(fmt::format("hpsweep: warning: {}\n", *why));
}

}  // namespace hpsweep
