#pragma once

#include "launcher/store/status.hpp"
#include "slurm/plan.hpp"

// What --json prints, ending in a newline.
namespace hpsweep {

std::string check_json(const slurm::Plan& plan);
std::string status_json(const SweepStatus& status);

}  // namespace hpsweep
