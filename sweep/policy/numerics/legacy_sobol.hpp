#pragma once

#include "sweep/policy/numerics/sobol_sequence.hpp"

namespace hpsweep {

// The direction numbers of version 0.1. Its sweeps go on with them, so they must never change.
std::vector<SobolSequence::Directions> legacy_sobol_directions(std::size_t dimensions);

}  // namespace hpsweep
