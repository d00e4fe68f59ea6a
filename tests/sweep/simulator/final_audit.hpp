#pragma once

#include "tests/sweep/simulator/world.hpp"

namespace hpsweep::simulator {

// Compares what a sweep that is done has left with the auditor's books: its trials, their scores,
// the best of them, and the checkpoints on the disk.
void audit_the_end(World& world, const History& history);

}  // namespace hpsweep::simulator
