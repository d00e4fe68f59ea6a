#pragma once

#include "launcher/worker/runners/runner.hpp"

namespace hpsweep {

std::vector<std::string> shipped_plugins();

std::optional<EntryProblem> plugin_problem(const std::string& plugin);

// Runs a shared library inside this process.
std::unique_ptr<Runner> make_plugin_runner(const Config& config);

}  // namespace hpsweep
