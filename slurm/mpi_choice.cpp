#include "slurm/mpi_choice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"

namespace hpsweep::slurm {
namespace {

struct LibraryName {
  const char *file, *abi;
};

// The standard ABI is last, since it is the newest part of each library that has it.
constexpr std::array library_names{
    LibraryName{"libmpi.so.40", "openmpi"}, LibraryName{"libmpi.so.12", "mpich"},
    LibraryName{"libmpich.so.12", "mpich"},  // Debian's.
    LibraryName{"libmpi_cray.so.12", "mpich"}, LibraryName{"libmpi_abi.so.1", "standard"}};

struct LibraryFolder {
  fs::path folder;  // Empty for the loader's own folders.
  std::string why;
};

bool is_under_open_mpi(const Environment& environment) {
  return environment.contains("OMPI_COMM_WORLD_SIZE");
}

// The ABI of the libraries that usually speak the launcher's protocol. Empty if that is unknown.
std::string_view launchers_abi(const Environment& environment) {
  if (is_under_open_mpi(environment)) return "openmpi";
  if (read_allocation(environment).hydra || environment.contains("PALS_RANKID")) return "mpich";
  if (environment.contains("PMIX_RANK")) return "openmpi";
  return environment.contains("PMI_FD") ? "mpich" : "";
}

// A loaded module comes before the Python environment, and that before the system.
std::vector<LibraryFolder> places_in_order(const MpiPlaces& known) {
  std::vector<LibraryFolder> places;
  const auto add_prefix = [&](const fs::path& prefix, const std::string& why) {
    for (const std::string& folder : std::array<std::string, 4>{
             "lib", "lib64", "lib/release", "lib/" + known.machine + "-linux-gnu"})
      places.push_back({prefix / folder, why});
  };
  const auto prefix_of = [](const fs::path& program) {
    return program.parent_path().parent_path();
  };

  if (!known.launcher.empty())
    add_prefix(prefix_of(known.launcher), "it is beside the launcher " + known.launcher.string());
  for (const fs::path& folder : known.library_path) {
    if (folder != known.prefix / "lib") places.push_back({folder, "it is in LD_LIBRARY_PATH"});
  }
  if (!known.built_with.empty())
    places.push_back({known.built_with.parent_path(), "hpsweep was built with it"});
  for (const fs::path& mpirun : known.mpiruns) {
    if (prefix_of(mpirun) != known.prefix && prefix_of(mpirun) != "/usr")
      add_prefix(prefix_of(mpirun), "it is beside the mpirun on PATH");
  }
  add_prefix(known.prefix, "it is installed together with hpsweep");
  places.push_back({"", "it is the system's"});
  return places;
}

bool is_cray(const MpiKind& kind) { return kind.name.find("CRAY") != kind.name.npos; }

// The values of srun's --mpi that the library works with, the best first.
std::vector<std::string> plugins_of(const MpiKind& kind) {
  std::vector<std::string> plugins;
  if (is_cray(kind)) plugins.emplace_back("cray_shasta");
  if (kind.has_pmix) plugins.emplace_back("pmix");
  if (kind.has_pmi2) plugins.emplace_back("pmi2");
  return plugins;
}

std::string launcher_name(const Environment& environment) {
  const Allocation allocation = read_allocation(environment);
  if (allocation.launch == Launch::srun) return "SLURM";
  if (allocation.launch == Launch::flux) return "Flux";
  if (allocation.hydra) return "MPICH's or Intel's mpirun";
  return is_under_open_mpi(environment) ? "Open MPI's mpirun" : "mpirun";
}

std::optional<Severity> launcher_mismatch(const Environment& environment, const MpiKind& kind) {
  const auto if_so = [](bool is_so, Severity severity) {
    return is_so ? std::optional(severity) : std::nullopt;
  };
  const Allocation allocation = read_allocation(environment);
  if (allocation.hydra) return if_so(kind.is_open_mpi(), Severity::error);
  if (is_under_open_mpi(environment)) {
    const bool is_newer = environment.contains("OMPI_VERSION");  // Open MPI sets it from 5.0.
    return if_so(!kind.has_pmix || (kind.open_mpi[0] == 4 && is_newer), Severity::error);
  }
  if (allocation.launch != Launch::srun || is_cray(kind)) return std::nullopt;
  if (environment.contains("PMIX_RANK")) return if_so(!kind.has_pmix, Severity::error);
  if (kind.open_mpi[0] >= 5) return Severity::error;
  // A library that calls SLURM's own libpmi needs no plugin, and Open MPI 4 may do that unseen.
  return if_so(!kind.has_pmi2, Severity::warning);
}

}  // namespace

bool needs_mpi(const Allocation& allocation) {
  return allocation.has_launcher() && (allocation.launched_tasks != 1 || allocation.heterogeneous);
}

std::vector<MpiCandidate> mpi_candidates(const Environment& environment, const MpiPlaces& places) {
  std::vector<MpiCandidate> suited, others;
  const std::string_view wanted = launchers_abi(environment);
  for (const LibraryFolder& place : places_in_order(places)) {
    for (const auto& [file, abi] : library_names) {
      if (std::ranges::count(places.abis, abi) == 0) continue;
      (wanted.empty() || wanted == abi ? suited : others)
          .push_back({place.folder / file, place.why});
    }
  }
  // Its name may be none of the usual ones.
  if (!places.built_with.empty())
    suited.push_back({places.built_with, "hpsweep was built with it"});
  // A site's library that does not suit is named as such, and is not hidden by the bundled one.
  std::ranges::move(others, std::back_inserter(suited));
  suited.push_back(
      {places.bundled / "libmpi.so.12", "it comes with hpsweep, and no other was found"});
  return suited;
}

// SLURM 22.05 and later print a list with tabs, and earlier ones put "srun: " before each line.
std::vector<std::string> srun_plugins_in(std::string_view listing) {
  std::vector<std::string> plugins;
  for (std::string_view line : split(listing, '\n')) {
    if (line.starts_with("srun:")) line.remove_prefix(5);
    if (line = trim(line); !line.empty() && line.find(' ') == line.npos) plugins.emplace_back(line);
  }
  return plugins;
}

std::optional<std::string> srun_plugin_for(const MpiKind& kind,
                                           const std::vector<std::string>& offered) {
  for (const std::string& plugin : plugins_of(kind)) {
    if (offered.empty() || std::ranges::count(offered, plugin) > 0) return plugin;
  }
  return std::nullopt;
}

std::optional<Finding> check_launcher(const Environment& environment, const MpiKind& kind,
                                      const std::string& library) {
  const auto severity = launcher_mismatch(environment, kind);
  if (!severity) return std::nullopt;
  return Finding{*severity, "world-size",
                 fmt::format("{} has started the tasks in a way that {} connect the ranks of {}",
                             launcher_name(environment),
                             severity == Severity::error ? "cannot" : "may not", library),
                 launcher_remedy(environment, kind)};
}

std::optional<Finding> check_world_size(const Environment& environment, const MpiKind& kind,
                                        const std::string& library, int world_size) {
  const int started = read_allocation(environment).launched_tasks;
  if (started == 0 || started == world_size) return std::nullopt;
  return Finding{
      Severity::error, "world-size",
      fmt::format("{} started {}, but MPI sees {}; the library is {}", launcher_name(environment),
                  count_of(started, "task"), count_of(world_size, "rank"), library),
      launcher_remedy(environment, kind)};
}

std::string launcher_remedy(const Environment& environment, const MpiKind& kind) {
  switch (read_allocation(environment).launch) {
    case Launch::srun:
      return fmt::format(
          "pass --mpi={} to srun (slurm.mpi in a config){}, or start with mpirun if srun "
          "--mpi=list "
          "lacks it",
          plugins_of(kind).front(),
          kind.name.starts_with("Intel") ? " and export I_MPI_PMI_LIBRARY=libpmi2.so.0" : "");
    case Launch::flux:
      return "pass -o pmi=pmix to flux run for Open MPI 5, or load the site's default MPI";
    default:
      return "use the mpirun of that library, or name this mpirun's own library in HPSWEEP_MPI";
  }
}

}  // namespace hpsweep::slurm
