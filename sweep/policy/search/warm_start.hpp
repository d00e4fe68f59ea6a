#pragma once

#include "sweep/config/section.hpp"
#include "sweep/policy/search/learning.hpp"

namespace hpsweep {

// Reads search.warm_start. If there is a `base` directory, a digest of the earlier sweeps is put
// into the document as search.warm_trials; with none, that digest is all that is read.
WarmStart read_warm_start(Section& section, Document& document, const std::filesystem::path& base,
                          const Config& config);

}  // namespace hpsweep
