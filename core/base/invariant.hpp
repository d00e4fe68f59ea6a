#pragma once

#include <stdexcept>
#include <string>

namespace hpsweep {

// For hpsweep's own bugs. It is checked in every build, and throws so that the sweep is closed in
// good order.
inline void invariant(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(std::string("a bug in hpsweep; it expected that ") + claim);
}

}  // namespace hpsweep
