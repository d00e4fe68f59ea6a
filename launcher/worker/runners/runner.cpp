#include "launcher/worker/runners/runner.hpp"

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/code/project.hpp"
#include "launcher/worker/children/report_lines.hpp"
#include "launcher/worker/runners/command.hpp"
#include "launcher/worker/runners/plugin.hpp"
#include "launcher/worker/runners/python.hpp"
#include "sweep/config/secrets.hpp"

namespace hpsweep {

std::optional<EntryProblem> entry_problem(const Config& config) {
  const Entry& entry = config.trial.entry;
  if (entry.kind == Entry::Kind::plugin) return plugin_problem(entry.plugin);
  std::error_code unknown;
  if (entry.wrapper.empty() && entry.module.ends_with(".py") &&
      !fs::is_regular_file(entry.module, unknown) &&
      !(entry.code.listed && entry.code.listed->contains(name_in(entry.code.root, entry.module)))) {
    const char* key = config.objective.returned ? "optuna" : "python";
    return {{key, fmt::format("trial.{} names {}, which is not a file; correct the path", key,
                              entry.module)}};
  }
  try {
    const ReportLines lines(entry.patterns, config.objective.metric);
    return std::nullopt;
  } catch (const Error& error) {
    return {{"metrics", error.what()}};
  }
}

std::unique_ptr<Runner> make_runner(const Config& config, const Placement* placement) try {
  switch (config.trial.entry.kind) {
    case Entry::Kind::python: return make_python_runner(config, placement);
    case Entry::Kind::command: return make_command_runner(config, placement);
    case Entry::Kind::plugin: break;
  }
  return make_plugin_runner(config);
} catch (const Error& error) {
  const Secrets secrets(config.trial.entry, environment_variable);
  throw Error(secrets.hidden_in(error.what()), error.status());
}

}  // namespace hpsweep
