#pragma once

#include "launcher/runners/runner.hpp"

namespace hpsweep {

// The body of the worker thread: trains what it is given, until the job is leaving.
void work(Seat& seat, Runner& runner, Capture& capture);

}  // namespace hpsweep
