#pragma once

#include "core/base/files.hpp"
#include "sweep/history/history.hpp"

// The requests of `hpsweep add`: a file each, which stays until the journal names it.
namespace hpsweep {

// Gives the request its name, and returns its file.
fs::path request_addition(const fs::path& directory, Added added);

// The requests that are not in the history yet, oldest first.
std::vector<Added> read_additions(const fs::path& directory, const History& history);

// Deletes the requests that are in the history. Call it only when their records are on the disk.
void remove_taken_additions(const fs::path& directory, const History& history);

}  // namespace hpsweep
