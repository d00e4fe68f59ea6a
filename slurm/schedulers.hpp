#pragma once

#include <optional>
#include <string>
#include <vector>

#include "slurm/allocation.hpp"

// What PBS, LSF and Flux tell of a job. Outside their jobs these functions give nothing.
namespace hpsweep::slurm {

// The seconds until the time limit. It waits up to 3 seconds for qstat, bjobs or flux.
std::optional<double> seconds_left_in_other_job(const Environment& environment);

// The nodes of a PBS or LSF job, each once and without its domain.
std::vector<std::string> nodes_of_other_job(const Environment& environment);

}  // namespace hpsweep::slurm
