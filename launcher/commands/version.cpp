#include "launcher/system/version.hpp"

#include "core/hdf5/file.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/startup/mpi_search.hpp"
#include "launcher/worker/runners/plugin.hpp"

namespace hpsweep {

std::string version_text() {
  const auto part = [](std::string_view text) { return text.empty() ? "not built in" : text; };
  const MpiOutlook mpi = mpi_outlook();
  // Batch scripts read this line.
  const auto plugin = mpi.srun_plugin();
  const std::string start = plugin     ? "srun --mpi=" + *plugin
                            : mpi.kind ? "mpirun"
                                       : "one rank only";
  return fmt::format(
      "hpsweep {}\nMPI: {}\nLauncher: {}\nHDF5: {}\nLibTorch: {}{}\nCUDA: {}\nNCCL: {}\nplugins: "
      "{}\n",
      version, mpi.text, start, hdf5_version(), part(torch_version), torch_flavour,
      part(cuda_version), part(nccl_version), join(shipped_plugins()));
}

}  // namespace hpsweep
