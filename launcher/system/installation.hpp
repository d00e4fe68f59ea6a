#pragma once

#include "core/base/files.hpp"

// Where the program's other files are. They move with it.
namespace hpsweep {

inline fs::path program_path() { return fs::read_symlink("/proc/self/exe"); }

inline fs::path library_directory() { return program_path().parent_path().parent_path() / "lib"; }

// The shipped plugins, the helper programs, the Python client and the templates.
inline fs::path module_directory() { return library_directory() / "hpsweep"; }

}  // namespace hpsweep
