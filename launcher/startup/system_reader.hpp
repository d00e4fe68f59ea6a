#pragma once

#include "sweep/config/reader.hpp"

namespace hpsweep {

// Gives a config this process's variables and files.
const Reader& system_reader();

}  // namespace hpsweep
