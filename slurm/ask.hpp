#pragma once

#include <string>
#include <vector>

namespace hpsweep::slurm {

// What a scheduler's command prints, errors included. Empty if it is missing or takes 3 seconds.
std::string ask(std::vector<std::string> command);

}  // namespace hpsweep::slurm
