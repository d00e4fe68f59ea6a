#pragma once

#include "launcher/store/status.hpp"

namespace hpsweep {

// One HTML file: the files of page/, with the sweep's data as JSON.
std::string report_page(const fs::path& directory);

}  // namespace hpsweep
