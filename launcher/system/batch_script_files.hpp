#pragma once

#include "core/base/error.hpp"

// The script from `hpsweep sbatch` and its job's rank 0 talk through two files, whose names begin
// with HPSWEEP_JOB_FILES. Without that variable these functions do nothing.
namespace hpsweep {

// Whether SLURM has warned the script of the time limit.
bool batch_script_was_warned();

// A launcher may give the script another status than hpsweep's.
void leave_status_for_batch_script(ExitStatus status);

}  // namespace hpsweep
