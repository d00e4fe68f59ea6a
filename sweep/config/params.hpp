#pragma once

#include "sweep/config/document.hpp"
#include "sweep/config/space.hpp"

namespace hpsweep {

// Reads [params].
Space read_space(const Document& document);

// Where a parameter stands in the document, for messages.
KeyPath path_of_parameter(const std::string& name);

// What stands right of the "=" in [params].
Value declaration(const Parameter& parameter);

}  // namespace hpsweep
