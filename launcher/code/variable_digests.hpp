#pragma once

#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "sweep/config/entry.hpp"

// Tells whether the ${VARIABLES} of an entry have the values that they had. Both functions do
// nothing inside a batch job, where any variable may differ from job to job.
namespace hpsweep {

void note_variables(const Entry& entry, const fs::path& snapshot);
// Each as ${NAME}.
std::vector<std::string> changed_variables(const Entry& entry, const fs::path& snapshot);

}  // namespace hpsweep
