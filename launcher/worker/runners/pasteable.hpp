#pragma once

#include "launcher/worker/children/child.hpp"
#include "sweep/config/secrets.hpp"

// The first line of a command's log, which runs the trial again when it is pasted into a shell.
namespace hpsweep {

// Stands in a command for a variable that the shell is to expand.
std::string left_to_shell(std::string_view name);

// The line sets every variable in `options`.
std::string pasteable_command(const Child::Options& options, bool makes_directory,
                              const Secrets& secrets);

}  // namespace hpsweep
