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

bool prints_for_job(const Environment& environment) {
  return read_allocation(environment).rank == 0;
}

}  // namespace hpsweep::slurm
