#pragma once

#include "core/base/files.hpp"

// Every task of a SLURM array has the same flags, and one may start days after the first. So
// --fresh must know which arrays the directory has seen.
namespace hpsweep {

// Whether a job of this array, or of none, is to start afresh when it has --fresh. If so, the
// arrays of the sweep that is about to be moved aside are marked.
bool prepare_fresh_start(const fs::path& directory, const std::string& array);

// Throws if the sweep that this array worked on has been moved aside.
void refuse_superseded_array(const fs::path& directory, const std::string& array);

}  // namespace hpsweep
