#include "launcher/code/code_watcher.hpp"

#include "core/base/duration.hpp"
#include "launcher/code/git.hpp"

namespace hpsweep {

std::optional<CodeVersion> CodeWatcher::changed_version() {
  constexpr std::size_t few_files = 32;
  const Entry& entry = config_.trial.entry;
  if (const double began = steady_seconds(); began >= next_look_) {
    const bool is_stale = files_.hash.empty() || files_.changed_on_disk();
    // With a large project and very short trials, looking takes a twentieth of the time at most.
    if (files_.items.size() > few_files) next_look_ = began + 20 * (steady_seconds() - began);
    if (is_stale) files_ = find_entry_files(config_);
    if (files_.hash != version_.hash) version_ = version_of(files_, project_root(entry));
  }
  return version_.hash == entry.code.version.hash ? std::nullopt : std::optional(version_);
}

}  // namespace hpsweep
