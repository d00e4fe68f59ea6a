#pragma once

#include "launcher/code/entry_files.hpp"

// What git knows of a project. If `root` is not a work tree, or git is missing, there is no commit
// and no tracked file.
namespace hpsweep {

// The files' hash, with the commit.
CodeVersion version_of(const EntryFiles& files, const fs::path& root);

std::vector<fs::path> tracked_files(const fs::path& root);

}  // namespace hpsweep
