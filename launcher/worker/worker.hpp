#pragma once

#include "launcher/worker/runners/runner.hpp"

namespace hpsweep {

// The body of the worker thread: trains what it is given, until the job is leaving.
void work(RankContext& context, Runner& runner, Capture& capture);

}  // namespace hpsweep
