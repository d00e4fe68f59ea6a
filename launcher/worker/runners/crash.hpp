#pragma once

#include "launcher/worker/run/rank_context.hpp"

// A plugin that crashes takes its rank down, and MPI then ends the job. On its way down the rank
// leaves a note, by which the next launch blames that trial and no other.
namespace hpsweep::crash {

// On the thread that trains.
void install_handlers(const RankContext& context);

void blame(TrialId trial, int run);
void blame_nobody();

}  // namespace hpsweep::crash
