#pragma once

#include "launcher/worker/children/child.hpp"
#include "slurm/findings.hpp"
#include "sweep/config/config.hpp"

// Commands that start a framework's own launcher: torchrun, accelerate launch or Hydra.
namespace hpsweep {

// Where the trials would get in each other's way, or not train as the user expects.
std::vector<slurm::Finding> check_launcher(const Config& config);

// Gives torchrun and accelerate the trial's port, and divides the cores among torchrun's workers.
void adapt_to_launcher(const TrialConfig& trial, Child::Options& options);

// A failed command's output, up to where its launcher adds a traceback of its own.
std::string_view without_launcher_report(std::string_view output);

}  // namespace hpsweep
