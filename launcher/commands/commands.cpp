#include "launcher/commands/commands.hpp"

#include "launcher/startup/loading.hpp"
#include "launcher/system/streams.hpp"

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

}  // namespace hpsweep
