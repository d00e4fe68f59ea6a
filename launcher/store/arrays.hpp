#pragma once

#include "core/base/files.hpp"

// Every task of a SLURM array has the same flags, and one may start days after the first. So
// --fresh must know which arrays the directory has seen.
namespace hpsweep {

// For a job that has --fresh; `array` is empty outside an array. Returns false if that array has
// already worked on this sweep. Otherwise it marks the sweep's arrays as superseded.
bool prepare_fresh_start(const fs::path& directory, const std::string& array);

// Throws if the sweep that this array worked on has been moved aside.
void refuse_superseded_array(const fs::path& directory, const std::string& array);

}  // namespace hpsweep
