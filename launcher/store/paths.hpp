#pragma once

#include <string>
#include <vector>

#include "core/base/files.hpp"

namespace hpsweep {

// NFS goes on saying that a name is missing for up to a minute, unless its folder is opened.
void refresh_names(const fs::path& directory);

// Unlike fs::exists, it never throws, and is true of a broken symbolic link.
bool is_there(const fs::path& path);

// The directory's entries, sorted. Empty if it cannot be read.
std::vector<fs::path> list_directory(const fs::path& directory);

// The names in a sweep's checkpoints/. A folder of parts counts as its main file, which it may
// lack.
std::vector<std::string> list_checkpoints(const fs::path& directory);

}  // namespace hpsweep
