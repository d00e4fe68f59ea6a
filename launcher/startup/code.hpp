#pragma once

#include "launcher/startup/loading.hpp"

// Which code a launch runs: the project's, or a snapshot of it.
namespace hpsweep {

// Takes or opens the snapshot, names it in the document, and points the config's entry at it.
// Adds the findings about the code.
void choose_code(const ConfigSource& source, Document& document, LoadedConfig& loaded);

// For the commands that do not open the sweep: `code-changed`, if its trials ran other code.
std::vector<slurm::Finding> check_earlier_code(const Config& config);

}  // namespace hpsweep
