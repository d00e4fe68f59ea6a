#pragma once

#include "launcher/worker/children/child.hpp"
#include "launcher/worker/run/trial_run.hpp"

// Finding the first cause when a child process fails.
namespace hpsweep {

// ": " and the line of a program's output that most likely says why it failed, if it has any.
std::string last_error_line(std::string_view output);

// Pauses the trial, and throws, if the whole job was told to end: its child is then not to be
// trusted.
void pause_if_job_ends(TrialRun& run, Child& child);

// The same, when the child is known to have had SIGTERM.
void pause_if_rank_signalled(TrialRun& run);

// Throws the cause. If it looks like the effect of a failure on another rank, that rank first gets
// a moment to speak.
[[noreturn]] void blame_child(TrialRun& run, Child& child, const std::string& cause);

}  // namespace hpsweep
