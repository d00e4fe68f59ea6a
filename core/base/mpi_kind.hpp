#pragma once

#include <array>
#include <string>

namespace hpsweep {

// What an MPI library says of itself before it is started.
struct MpiKind {
  std::string abi;   // "openmpi", "mpich" or "standard", which are also the modules' names.
  std::string name;  // Such as "Open MPI v4.1.6".
  std::array<int, 3> open_mpi{};  // The version, if it is Open MPI.
  bool has_pmix = false,
       has_pmi2 = false;  // It was built with that client library of a launcher's.

  [[nodiscard]] bool is_open_mpi() const { return open_mpi[0] > 0; }
};

}  // namespace hpsweep
