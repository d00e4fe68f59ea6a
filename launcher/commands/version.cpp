#include "launcher/system/version.hpp"

#include "core/hdf5/file.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/worker/runners/plugin.hpp"

namespace hpsweep {

std::string version_text() {
  const auto part = [](std::string_view text) { return text.empty() ? "not built in" : text; };
  return fmt::format(
      "hpsweep {}\nMPI: {}\nHDF5: {}\nLibTorch: {}{}\nCUDA: {}\nNCCL: {}\nplugins: {}\n", version,
      World::library_version(), hdf5_version(), part(torch_version), torch_flavour,
      part(cuda_version), part(nccl_version), join(shipped_plugins()));
}

}  // namespace hpsweep
