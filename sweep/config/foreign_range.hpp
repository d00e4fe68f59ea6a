#pragma once

#include "sweep/config/document.hpp"

namespace hpsweep {

// Refuses a constant, or a group of constants, that looks like a range in another tuner's form.
// Nothing would be searched, and the user would learn that only from the results.
void refuse_foreign_range(const Document& document, const KeyPath& path);

}  // namespace hpsweep
