#pragma once

#include <vector>

#include "slurm/cpus.hpp"

namespace hpsweep::slurm {

struct Topology {
  std::vector<Cpu> cpus;    // The whole node's, by id.
  std::vector<int> cpuset;  // Those that this process's cgroup allows, ascending.

  // An id that hwloc does not know counts as a core of its own.
  [[nodiscard]] std::vector<Cpu> select(const std::vector<int>& ids) const;
};

// Empty if hwloc cannot read the machine. HWLOC_SYNTHETIC and HWLOC_XMLFILE describe another.
Topology read_topology();

}  // namespace hpsweep::slurm
