#pragma once

#include "sweep/config/config.hpp"

// Reads a whole config, with the tables of the searcher and the scheduler.
namespace hpsweep {

// Checks all that needs no file, and leaves `document` as it is to be stored. `file` is the
// config's absolute path.
Config read_config(Document& document, const std::filesystem::path& file);

Config read_stored_config(std::string_view text);

}  // namespace hpsweep
