#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "core/base/mpi_kind.hpp"
#include "slurm/findings.hpp"

// Which MPI library a process loads, and whether that suits its launcher.
namespace hpsweep::slurm {

// False for a process that knows that it is the job's only rank.
bool needs_mpi(const Allocation& allocation);

// Where there may be a library.
struct MpiPlaces {
  std::vector<std::string> abis;       // Those that this hpsweep has a module for.
  fs::path launcher;                   // The program of mpirun's that has started this process.
  std::vector<fs::path> library_path;  // The folders of LD_LIBRARY_PATH.
  std::vector<fs::path> mpiruns;       // Each one on PATH.
  fs::path built_with;                 // The library that a build from source has found.
  fs::path prefix, bundled;            // Folders of this hpsweep's.
  std::string machine;                 // As uname -m prints it.
};

struct MpiCandidate {
  std::string file;  // With no folder, the loader is to look for it.
  std::string why;
};

// The first of these that exists is the one to load.
std::vector<MpiCandidate> mpi_candidates(const Environment& environment, const MpiPlaces& places);

// The names in the output of srun --mpi=list.
std::vector<std::string> srun_plugins_in(std::string_view listing);

// The value for srun's --mpi, or nothing if no plugin suits the library. With an empty `offered`,
// nothing is known of the site.
std::optional<std::string> srun_plugin_for(const MpiKind& kind,
                                           const std::vector<std::string>& offered);

// An error if the launcher cannot connect the ranks of this library, and a warning if it most
// likely cannot. `library` names it for the user.
std::optional<Finding> check_launcher(const Environment& environment, const MpiKind& kind,
                                      const std::string& library);

// Finds tasks that MPI has left each in a world of its own.
std::optional<Finding> check_world_size(const Environment& environment, const MpiKind& kind,
                                        const std::string& library, int world_size);

// What to do if the launcher and the library do not work together.
std::string launcher_remedy(const Environment& environment, const MpiKind& kind);

}  // namespace hpsweep::slurm
