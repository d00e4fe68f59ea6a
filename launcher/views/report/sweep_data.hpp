#pragma once

#include "launcher/views/json_values.hpp"

namespace hpsweep {

// All that the page shows of the sweep in `directory`, which is one of `sweeps` on that page.
Json sweep_data(const fs::path& directory, std::size_t sweeps);

}  // namespace hpsweep
