#include "sweep/config/entry.hpp"

#include "core/base/text.hpp"
#include "sweep/config/config.hpp"
#include "sweep/config/section.hpp"

namespace hpsweep {

void read_entry(Section& section, const std::filesystem::path& base, Config& config) {
  Entry& entry = config.trial.entry;
  const auto plugin = section.text("plugin");
  if (!plugin) section.reject("plugin", R"(is missing; add [trial] with, say, plugin = "mlp")");
  const bool shipped = plugin->find_first_of("/.$~") == plugin->npos;
  entry.plugin = shipped ? lower_case(trim(*plugin)) : section.path("plugin", base)->string();
  // The file's name alone, so that a project can move.
  config.fixed.push_back(
      {"trial.plugin", {std::filesystem::path(entry.plugin).filename().string()}});
}

}  // namespace hpsweep
