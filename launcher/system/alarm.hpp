#pragma once

#include <string>

#include "core/base/error.hpp"

// The bound on every wait that has no other: a thread that needs no lock of MPI's and no disk, and
// ends the process if its alarm is not set again in time, or if the launcher has died.
namespace hpsweep::alarm {

void start(bool has_launcher);

// Replaces the alarm. An empty message ends the process in silence.
void set(double seconds, std::string message, ExitStatus status);
// Winds the same alarm up again.
void postpone();

// At first SIGTERM and SIGINT end the process at once, since there is nothing to save.
void leave_signals_to_caller();

}  // namespace hpsweep::alarm
