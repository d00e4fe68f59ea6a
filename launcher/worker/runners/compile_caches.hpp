#pragma once

#include "launcher/system/spawn.hpp"
#include "sweep/config/entry.hpp"

namespace hpsweep {

// Points torch.compile, Triton and JAX at caches on the node's own disk, which all of this user's
// trials there share. It leaves out each one whose place the user has chosen.
Variables compile_cache_variables(const Entry& entry);

}  // namespace hpsweep
