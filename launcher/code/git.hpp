#pragma once

#include "launcher/code/entry_files.hpp"

// What git knows of a project. Each function gives nothing if it is no work tree, or git is
// missing.
namespace hpsweep {

// The files' hash, with the commit.
CodeVersion version_of(const EntryFiles& files, const fs::path& root);

std::vector<fs::path> tracked_files(const fs::path& root);

}  // namespace hpsweep
