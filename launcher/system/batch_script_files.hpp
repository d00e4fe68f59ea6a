#pragma once

#include <optional>
#include <string>

#include "core/base/error.hpp"

// The script from `hpsweep sbatch` and its job's rank 0 talk through two files, whose names begin
// with HPSWEEP_JOB_FILES. Without that variable these functions do nothing.
namespace hpsweep {

// Whether SLURM has warned the script of the time limit.
bool batch_script_was_warned();

// A launcher may give the script another status than hpsweep's.
void leave_status_for_batch_script(ExitStatus status);

// For a process that starts the ranks in place of a script. The files go into `folder`.
void stand_in_for_batch_script(const std::string& folder);
std::optional<ExitStatus> status_left_by_rank_zero();

}  // namespace hpsweep
