#include "launcher/commands/commands.hpp"

#include "core/base/duration.hpp"
#include "core/base/text.hpp"
#include "launcher/startup/loading.hpp"
#include "launcher/store/journal_file.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/lock.hpp"
#include "launcher/system/streams.hpp"
#include "sweep/control/admission.hpp"
#include "sweep/history/repeats.hpp"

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

int named_trial(const StoredSweep& sweep, const Arguments& arguments) {
  if (lower_case(arguments.named_trial) == "best") {
    const auto won = winner(sweep.history, sweep.config.repeats);
    if (!won) reject("no trial in {} has a score yet; name one by its number", arguments.directory);
    return won->trial;
  }
  const TrialId trial = parse_number<TrialId>(arguments.named_trial).value_or(-1);
  if (trial < 0 || trial >= sweep.history.size()) {
    reject("{} has no trial {}; give a number from trials.csv, or best", arguments.directory,
           first_line(arguments.named_trial, 60));
  }
  return trial;
}

double pause_after(double began) { return std::max(1.0, 10 * (steady_seconds() - began)); }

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
