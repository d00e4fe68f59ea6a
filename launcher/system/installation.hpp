#pragma once

#include "core/base/files.hpp"
#include "launcher/system/version.hpp"

// Where the program's other files are. They move with it.
namespace hpsweep {

inline fs::path program_path() { return fs::read_symlink("/proc/self/exe"); }

inline fs::path install_prefix() { return program_path().parent_path().parent_path(); }

inline fs::path library_directory() { return install_prefix() / library_folder; }

// The shipped plugins, the helper programs, the Python client and the templates.
inline fs::path module_directory() { return library_directory() / "hpsweep"; }

// If hpsweep is installed in a Python environment that is not activated, this puts the programs of
// that environment first on PATH.
void use_own_python_environment();

}  // namespace hpsweep
