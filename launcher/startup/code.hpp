#pragma once

#include "launcher/startup/loading.hpp"

namespace hpsweep {

// Decides which code a launch runs, and sets the entry's `code`. It takes or opens the snapshot,
// names it in the document, and adds the findings about the code. Exits 2 if the launch would mix
// scores of different code, variables or data unasked.
void choose_code(const ConfigSource& source, Document& document, LoadedConfig& loaded);

// A first launch that is refused leaves no directory behind.
void discard_unused_snapshot(const LoadedConfig& loaded);

}  // namespace hpsweep
