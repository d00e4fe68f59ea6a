#include "slurm/mpi_choice.hpp"

#include <gmock/gmock.h>

#include <set>

namespace hpsweep::slurm {
namespace {

Environment in_step(Environment more) {
  more.insert({{"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_STEP_ID", "0"}});
  return more;
}

const Environment under_pmix = in_step({{"PMIX_RANK", "0"}}),
                  under_pmi2 = in_step({{"PMI_FD", "5"}});
const Environment under_hydra{{"MPI_LOCALNRANKS", "2"}, {"PMI_SIZE", "2"}};
const Environment under_open_mpi_5{{"OMPI_COMM_WORLD_SIZE", "2"}, {"OMPI_VERSION", "5.0.8"}};
const MpiKind open_mpi_4{.open_mpi = {4, 1, 6}, .has_pmix = true},
    open_mpi_5{.open_mpi = {5, 0, 8}, .has_pmix = true}, mpich{.has_pmi2 = true};

// The library that a machine with these files would load.
std::string library_among(const std::set<std::string>& files, const Environment& environment,
                          const fs::path& launcher = {}) {
  const MpiPlaces places{.abis = {"openmpi", "mpich"},
                         .launcher = launcher,
                         .library_path = {"/env/lib", "/module/lib"},
                         .mpiruns = {"/env/bin/mpirun", "/usr/bin/orterun", "/spack/bin/mpirun"},
                         .prefix = "/env",
                         .bundled = "/bundled",
                         .machine = "x86_64"};
  for (const MpiCandidate& candidate : mpi_candidates(environment, places)) {
    if (files.contains(candidate.file)) return candidate.file;
  }
  return "";
}

TEST(MpiChoice, PrefersAModuleToTheEnvironmentAndThatToTheSystemAndAllToItsOwn) {
  const std::vector<std::string> order{"/module/lib/libmpi.so.12", "/spack/lib64/libmpi.so.40",
                                       "/env/lib/libmpi.so.12", "libmpich.so.12",
                                       "/bundled/libmpi.so.12"};
  for (auto first = order.begin(); first != order.end(); ++first)
    EXPECT_EQ(library_among({first, order.end()}, {}), *first);
}

TEST(MpiChoice, TakesTheLibraryThatSpeaksTheLaunchersProtocol) {
  const std::set<std::string> files{"/module/lib/libmpi.so.12", "/module/lib/libmpi.so.40",
                                    "/usr/lib/x86_64-linux-gnu/libmpi.so.40",
                                    "/bundled/libmpi.so.12"};
  EXPECT_EQ(library_among(files, under_pmix), "/module/lib/libmpi.so.40");
  EXPECT_EQ(library_among(files, under_pmi2), "/module/lib/libmpi.so.12");
  EXPECT_EQ(library_among(files, under_open_mpi_5, "/usr/bin/prterun"),
            "/usr/lib/x86_64-linux-gnu/libmpi.so.40");
  EXPECT_EQ(library_among({"libmpi.so.40", "/bundled/libmpi.so.12"}, under_pmi2), "libmpi.so.40");
  EXPECT_EQ(library_among({"libmpi_abi.so.1"}, {}), "") << "it has no module for that ABI";
}

TEST(MpiChoice, LoadsNoneForOneRank) {
  EXPECT_FALSE(needs_mpi(read_allocation({})));
  EXPECT_FALSE(needs_mpi(read_allocation({{"OMPI_COMM_WORLD_SIZE", "1"}})));
  EXPECT_TRUE(needs_mpi(read_allocation(under_pmix)));
  EXPECT_TRUE(needs_mpi(read_allocation({{"PMIX_RANK", "0"}}))) << "the size is not known";
}

TEST(MpiChoice, NamesALibraryThatTheLauncherCannotConnect) {
  const auto verdict = [](const Environment& environment, const MpiKind& kind) {
    const auto finding = check_launcher(environment, kind, "the library");
    return finding ? std::string(severity_name(finding->severity)) : "";
  };
  EXPECT_EQ(verdict(under_pmix, open_mpi_4) + verdict(under_pmi2, mpich) +
                verdict(under_hydra, mpich) + verdict(under_open_mpi_5, open_mpi_5),
            "");
  EXPECT_EQ(verdict(under_pmix, mpich), "error");
  EXPECT_EQ(verdict(under_pmi2, open_mpi_5), "error");
  EXPECT_EQ(verdict(under_pmi2, open_mpi_4), "warning");
  EXPECT_EQ(verdict(under_hydra, open_mpi_5), "error");
  EXPECT_EQ(verdict(under_open_mpi_5, mpich), "error");
  EXPECT_EQ(verdict(under_open_mpi_5, open_mpi_4), "error");
  EXPECT_THAT(launcher_remedy(under_pmix, mpich), testing::HasSubstr("--mpi=pmi2"));
}

TEST(MpiChoice, ChoosesAPluginThatTheSiteHas) {
  const auto recent = srun_plugins_in(
      "MPI plugin types are...\n\tnone\n\tcray_shasta\n\tpmi2\n\tpmix\nspecific pmix plugin "
      "versions available: pmix_v4");
  const auto old = srun_plugins_in("srun: MPI types are...\nsrun: none\nsrun: pmi2");
  EXPECT_EQ(srun_plugin_for(open_mpi_5, recent), "pmix");
  EXPECT_EQ(srun_plugin_for(open_mpi_5, old), std::nullopt);
  EXPECT_EQ(srun_plugin_for(mpich, old), "pmi2");
  EXPECT_EQ(srun_plugin_for(mpich, {}), "pmi2");
  EXPECT_EQ(srun_plugin_for({.name = "MPI VERSION : CRAY MPICH", .has_pmi2 = true}, recent),
            "cray_shasta");
}

}  // namespace
}  // namespace hpsweep::slurm
