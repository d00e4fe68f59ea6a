#include "slurm/findings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"

namespace hpsweep::slurm {

std::vector<std::string> finding_codes() {
  return {"world-size",   "too-few-ranks",  "other-ranks",   "cpu-overlap",   "cpu-outside",
          "gpu-missing",  "gpu-shared",     "fabric",        "directory",     "idle-nodes",
          "idle-cpus",    "idle-gpus",      "idle-ranks",    "threads",       "numa",
          "gpu-isolated", "starved",        "gpu-exclusive", "gpu-underused", "gpu-over-share",
          "code-changed", "launcher-ranks", "launcher-gpus", "port-clash",    "hydra-output",
          "uneven-nodes", "slow-disk"};
}

bool can_be_ignored(std::string_view code) {
  return code != "world-size" && code != "too-few-ranks";
}

void drop_ignored(std::vector<Finding>& findings, const std::vector<std::string>& ignore) {
  std::erase_if(findings, [&](const Finding& finding) {
    return can_be_ignored(finding.code) && std::ranges::count(ignore, finding.code) > 0;
  });
}

bool has_error(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Severity::error, &Finding::severity) > 0;
}

std::string_view severity_name(Severity severity) {
  return severity == Severity::error ? "error" : "warning";
}

std::string to_text(const Finding& finding) {
  return fmt::format("{} [{}]: {}\n  remedy: {}", severity_name(finding.severity), finding.code,
                     finding.message, finding.remedy);
}

std::optional<Finding> check_world_size(const Environment& environment, int mpi_world_size) {
  const Allocation allocation = read_allocation(environment);
  const int started = allocation.launched_tasks;
  if (started == 0 || started == mpi_world_size) return std::nullopt;
  const auto finding = [&](std::string_view launcher, const char* remedy) {
    return Finding{Severity::error, "world-size",
                   fmt::format("{} started {}, but MPI sees {}", launcher,
                               count_of(started, "task"), count_of(mpi_world_size, "rank")),
                   remedy};
  };
  switch (allocation.launch) {
    case Launch::srun:
      return finding("SLURM",
                     "pass --mpi=pmix to srun for Open MPI, or --mpi=pmi2 for MPICH and Intel MPI "
                     "(slurm.mpi in a config; srun --mpi=list shows what the site has), or start "
                     "with mpirun");
    case Launch::flux:
      return finding("Flux",
                     "pass -o pmi=pmix to flux run for Open MPI 5, or build hpsweep with the "
                     "site's default MPI");
    default:
      return finding("mpirun", "use the mpirun of the MPI library that hpsweep was built with");
  }
}

bool prints_for_job(const Environment& environment) {
  return read_allocation(environment).rank == 0;
}

}  // namespace hpsweep::slurm
