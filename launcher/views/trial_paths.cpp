#include "launcher/views/trial_paths.hpp"

#include <algorithm>

#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"

namespace hpsweep {

std::string weights_text(const Config& config, const TrialRecord& trial) {
  const Checkpoint* checkpoint = trial.scored_checkpoint();
  if (checkpoint == nullptr) return "";
  const fs::path path = config.directory / layout::checkpoint(checkpoint->file);
  return path.string() +
         (is_there(path) ? "" : " has been deleted; hpsweep replay trains the trial again");
}

std::string own_files_text(const Config& config, const TrialRecord& trial) {
  const fs::path folder = config.directory / layout::trial_directory(trial.id);
  const auto is_hidden = [](const fs::path& it) { return it.filename().native().starts_with('.'); };
  return std::ranges::all_of(list_directory(folder), is_hidden) ? "" : folder.string();
}

}  // namespace hpsweep
