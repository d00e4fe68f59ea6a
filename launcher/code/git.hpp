#pragma once

#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "sweep/config/code_version.hpp"

// What git knows of a project. If `root` is not a work tree, or git is missing, there is no commit
// and no file.
namespace hpsweep {

// The hash, with the commit that these files come from.
CodeVersion version_of(std::string hash, const CodeFiles& files, const fs::path& root);

// The source and settings files that are tracked, or else not ignored.
std::vector<fs::path> listed_by_git(const fs::path& root);

}  // namespace hpsweep
