#pragma once

#include "launcher/store/status.hpp"
#include "slurm/plan.hpp"

// What --json prints, ending in a newline.
namespace hpsweep {

std::string check_json(const slurm::Plan& plan);
std::string status_json(const SweepStatus& status);
// These two stand in for a status: of a sweep that has not begun, and of one that cannot be read.
std::string queued_json(const fs::path& directory, const std::vector<slurm::ListedJob>& jobs);
std::string unreadable_json(const fs::path& directory, const std::string& error);

}  // namespace hpsweep
