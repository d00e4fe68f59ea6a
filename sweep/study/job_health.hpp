#pragma once

#include "sweep/history/history.hpp"

// Tells a job on a bad node from a run of bad configurations. SlotHealth does that within a job,
// but there may be no other slot to try a trial on, and what it knows goes with the leader. These
// go by the journal alone.
namespace hpsweep {

// No trial has reported in the job, and more have failed there than chance explains, going by the
// other jobs. The last job has to show more, since the sweep waits if it leaves.
bool seems_broken(const Jobs& jobs, const JobRecord& job);

// The failed trials that get another try, since they failed in jobs where none has ever reported.
std::vector<TrialId> victims_of_departed_jobs(const History& history);

}  // namespace hpsweep
