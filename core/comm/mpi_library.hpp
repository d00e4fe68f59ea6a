#pragma once

#include <optional>

#include "core/base/files.hpp"
#include "core/base/mpi_kind.hpp"

namespace hpsweep {

// An MPI library that is opened at run time. It is never closed, and a process has only one.
struct MpiLibrary {
  fs::path file;
  MpiKind kind;

  // The one that a parallel HDF5 or LD_PRELOAD has brought into the process, if any.
  static std::optional<MpiLibrary> already_loaded();
  // Nothing if there is no such file. A name with no folder is left to the loader to find.
  // `one_node` makes the library skip what only a network needs.
  static std::optional<MpiLibrary> open(const std::string& name, bool one_node);
};

}  // namespace hpsweep
