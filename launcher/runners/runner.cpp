#include "launcher/runners/runner.hpp"

#include "launcher/runners/plugin.hpp"

namespace hpsweep {

std::optional<EntryProblem> entry_problem(const Config& config) {
  return plugin_problem(config.trial.entry.plugin);
}

std::unique_ptr<Runner> make_runner(const Config& config, const Placement* /*placement*/) {
  return make_plugin_runner(config);
}

}  // namespace hpsweep
