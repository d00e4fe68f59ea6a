#include "launcher/startup/mpi_search.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/store/paths.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/system/procfs.hpp"
#include "slurm/ask.hpp"
#include "slurm/mpi_choice.hpp"

namespace hpsweep {
namespace {

fs::path mpi_directory() { return module_directory() / "mpi"; }

std::vector<fs::path> folders_in(const char* variable) {
  std::vector<fs::path> folders;
  const std::string text = environment_variable(variable).value_or("");
  for (const std::string_view folder : split(text, ':')) {
    if (folder.starts_with('/'))
      folders.push_back((fs::path(folder) / "").lexically_normal().parent_path());
  }
  return folders;
}

std::vector<fs::path> mpiruns_on_path() {
  std::vector<fs::path> found;
  for (const fs::path& folder : folders_in("PATH")) {
    if (::access((folder / "mpirun").c_str(), X_OK) == 0) found.push_back(folder / "mpirun");
  }
  return found;
}

slurm::MpiPlaces mpi_places(const slurm::Environment& environment) {
  utsname system{};
  ::uname(&system);
  slurm::MpiPlaces places{.library_path = folders_in("LD_LIBRARY_PATH"),
                          .built_with = built_with_mpi,
                          .prefix = install_prefix(),
                          .bundled = mpi_directory() / "bundled/lib",
                          .machine = system.machine};
  for (const fs::path& file : list_directory(mpi_directory())) {
    if (file.extension() == ".so") places.abis.push_back(file.stem());
  }
  std::error_code unknown;
  for (const fs::path& mpirun : mpiruns_on_path())
    places.mpiruns.push_back(fs::canonical(mpirun, unknown));
  if (slurm::read_allocation(environment).launch == slurm::Launch::mpirun) {
    if (const auto launcher = find_launcher())
      places.launcher = fs::read_symlink(fmt::format("/proc/{}/exe", launcher->pid), unknown);
  }
  return places;
}

ChosenMpi open_first_library(const slurm::Environment& environment, bool one_node) {
  if (const auto loaded = MpiLibrary::already_loaded())
    return {*loaded, {}, "HDF5 or LD_PRELOAD has loaded it already"};
  if (const auto named = environment_variable("HPSWEEP_MPI")) {
    if (const auto library = MpiLibrary::open(*named, one_node))
      return {*library, {}, "HPSWEEP_MPI names it"};
    fail("HPSWEEP_MPI is {}, and {} has no such library", *named, host_name());
  }
  for (const auto& [file, why] : slurm::mpi_candidates(environment, mpi_places(environment))) {
    if (const auto library = MpiLibrary::open(file, one_node)) return {*library, {}, why};
  }
  fail("no MPI library was found on {}", host_name());
}

}  // namespace

std::string ChosenMpi::text() const {
  return fmt::format("{} ({}, since {})", library.kind.name, library.file.string(), why);
}

ChosenMpi load_mpi(const slurm::Environment& environment, bool one_node) try {
  ChosenMpi chosen = open_first_library(environment, one_node);
  chosen.module = mpi_directory() / (chosen.library.kind.abi + ".so");
  if (!fs::exists(chosen.module))
    fail("unlike the wheel, this build from source cannot use {}", chosen.text());
  return chosen;
} catch (const Error& error) {
  throw Error(fmt::format("{}; load the module of an MPI, or set HPSWEEP_MPI to the path of its "
                          "libmpi.so",
                          error.what()),
              ExitStatus::refused);
}

MpiOutlook mpi_outlook() try {
  const ChosenMpi chosen = load_mpi(slurm::current_environment(), true);
  return {chosen.text(), chosen.library.kind};
} catch (const Error& error) {
  return {error.what()};
}

std::optional<std::string> MpiOutlook::srun_plugin() const {
  if (!kind) return std::nullopt;
  return slurm::srun_plugin_for(*kind, slurm::srun_plugins_in(slurm::ask({"srun", "--mpi=list"})));
}

void MpiOutlook::describe_in(slurm::BatchJob& job) const {
  job.mpi = {.text = text, .kind = kind, .has_mpirun = !mpiruns_on_path().empty()};
  job.default_mpi = srun_plugin().value_or("");
  job.needs_mpirun = kind && job.default_mpi.empty();
}

std::vector<std::string> mpirun_command(int ranks) {
  // Open MPI counts cores and not threads, and trials that share a GPU may be more than either.
  ::setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe", 0);
  ::setenv("OMPI_MCA_rmaps_base_oversubscribe", "1", 0);
  // In a job, MPICH's and Intel's mpirun would go through srun.
  ::setenv("HYDRA_LAUNCHER", "fork", 1);
  ::setenv("I_MPI_HYDRA_BOOTSTRAP", "fork", 1);
  std::vector<fs::path> found = mpiruns_on_path();
  const fs::path named = environment_variable("HPSWEEP_MPI").value_or("");
  if (const fs::path its = named.parent_path().parent_path() / "bin/mpirun";
      named.is_absolute() && fs::exists(its))
    found.insert(found.begin(), its);
  if (const fs::path own = install_prefix() / "bin/mpirun"; fs::exists(own)) found.push_back(own);
  if (!found.empty()) return {found.front(), "--bind-to", "none", "-np", std::to_string(ranks)};
  const fs::path bundled = mpi_directory() / "bundled/bin/mpiexec";
  if (!fs::exists(bundled))
    reject("several ranks need mpirun, which is not on PATH; load the module of an MPI");
  // A laptop's name may not resolve.
  return {bundled, "-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-np", std::to_string(ranks)};
}

}  // namespace hpsweep
