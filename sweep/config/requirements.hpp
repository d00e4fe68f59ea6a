#pragma once

#include "sweep/config/section.hpp"
#include "sweep/config/space.hpp"

namespace hpsweep {

// Adds search.require to the space, and refuses a derived parameter that is not always finite.
void read_requirements(const Document& document, Section& search, Space& space);

}  // namespace hpsweep
