#pragma once

#include "core/base/files.hpp"
#include "sweep/history/history.hpp"

// The requests of `hpsweep add`: a file each, which stays until the journal names it.
namespace hpsweep {

// Gives the request its name, and returns its file.
fs::path request_addition(const fs::path& directory, Added added);

// Oldest first. The second leaves out those that are in the history.
std::vector<Added> read_additions(const fs::path& directory);
std::vector<Added> read_additions(const fs::path& directory, const History& history);

}  // namespace hpsweep
