#pragma once

#include "core/comm/mpi_library.hpp"
#include "slurm/allocation.hpp"
#include "slurm/batch.hpp"

// Finds the MPI of this machine. slurm/mpi_choice.hpp decides in which order to look.
namespace hpsweep {

struct ChosenMpi {
  MpiLibrary library;
  fs::path module;  // For its ABI.
  std::string why;

  // Such as "Open MPI v5.0.8 (/opt/lib/libmpi.so.40, since it is in LD_LIBRARY_PATH)".
  [[nodiscard]] std::string text() const;
};

// Loads the library, but does not start it. Throws if there is none that hpsweep can use.
ChosenMpi load_mpi(const slurm::Environment& environment, bool one_node);

// For a command that starts no MPI: what a job from this shell would use.
struct MpiOutlook {
  std::string text;  // The library, or why there is none.
  std::optional<MpiKind> kind;
  // For srun's --mpi. Nothing if the site's srun has no plugin that suits the library.
  [[nodiscard]] std::optional<std::string> srun_plugin() const;
  void describe_in(slurm::BatchJob& job) const;
};
MpiOutlook mpi_outlook();

// The start of a command that runs a program as that many ranks on this machine.
std::vector<std::string> mpirun_command(int ranks);

}  // namespace hpsweep
