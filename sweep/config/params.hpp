#pragma once

#include "sweep/config/section.hpp"
#include "sweep/config/space.hpp"

namespace hpsweep {

// Reads [params]. It warns of constants that look like another tuner's ranges.
Space read_space(const Document& document, std::vector<std::string>& warnings);

// Adds search.require to the space, and refuses a derived parameter that is not always finite.
void read_requirements(const Document& document, Section& search, Space& space);

// Where a parameter stands in the document, for messages.
KeyPath path_of_parameter(const std::string& name);

// What stands right of the "=" in [params].
Value declaration(const Parameter& parameter);

}  // namespace hpsweep
