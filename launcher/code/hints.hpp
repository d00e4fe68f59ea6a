#pragma once

#include "launcher/code/entry_files.hpp"
#include "launcher/worker/children/child.hpp"
#include "sweep/history/records.hpp"

// What helps a user to find out why a trial's program failed.
namespace hpsweep {

// A line for a shell that runs the program as this rank does. Of hpsweep's variables it has those
// that the code mentions. A variable that trial.env passes on is named, since it may be a secret.
std::string pasteable_command(const Entry& entry, const Child::Options& options,
                              const EntryFiles& files);

// "; how to debug it", if the failure comes from a breakpoint() that had no input.
std::string debugger_hint(const Config& config, TrialId trial, std::string_view cause);

// "; what to change", if the end of a failed command's output shows a known mistake.
std::string failure_hint(const Config& config, const Params& params,
                         const std::vector<std::string>& arguments, std::string_view output);

}  // namespace hpsweep
