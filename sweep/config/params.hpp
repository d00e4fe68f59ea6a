#pragma once

#include "sweep/config/declaration.hpp"
#include "sweep/config/section.hpp"
#include "sweep/config/space.hpp"

namespace hpsweep {

// Reads [params], and puts each parameter after those that it depends on.
Space read_space(const Document& document);

}  // namespace hpsweep
