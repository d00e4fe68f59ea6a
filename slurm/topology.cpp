#include "slurm/topology.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>

namespace hpsweep::slurm {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Hwloc load_hwloc() {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) return {nullptr, hwloc_topology_destroy};
  Hwloc machine(handle, hwloc_topology_destroy);
  // Every rank of a node does this at once. Caches are most of the reading, and the x86 backend
  // would move the process to each CPU in turn. Should a setting fail, loading is only slower.
  hwloc_topology_set_cache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  // Ranks in different cgroups must agree on what a core is called.
  if (hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) != 0 ||
      hwloc_topology_load(handle) != 0) {
    machine.reset();
  }
  return machine;
}

Cpu describe_cpu(hwloc_topology_t machine, hwloc_obj_t thread) {
  const auto* core = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_CORE, thread);
  const auto* socket = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_PACKAGE, thread);
  return {.place = {.socket = socket != nullptr ? static_cast<int>(socket->logical_index) : -1,
                    .numa = hwloc_bitmap_first(thread->nodeset)},
          .core = hwloc_bitmap_first(core != nullptr ? core->cpuset : thread->cpuset),
          .id = static_cast<int>(thread->os_index)};
}

}  // namespace

std::vector<Cpu> Topology::select(const std::vector<int>& ids) const {
  std::vector<Cpu> selected;
  for (const int id : ids) {
    const auto found = std::ranges::lower_bound(cpus, id, {}, &Cpu::id);
    selected.push_back(found != cpus.end() && found->id == id ? *found : Cpu{.core = id, .id = id});
  }
  return selected;
}

Topology read_topology() {
  const Hwloc machine = load_hwloc();
  if (!machine) return {};
  Topology topology;
  const auto* allowed = hwloc_topology_get_allowed_cpuset(machine.get());
  for (auto* thread = hwloc_get_obj_by_type(machine.get(), HWLOC_OBJ_PU, 0); thread != nullptr;
       thread = thread->next_cousin) {
    topology.cpus.push_back(describe_cpu(machine.get(), thread));
  }
  std::ranges::sort(topology.cpus, {}, &Cpu::id);
  for (const Cpu& cpu : topology.cpus) {
    if (hwloc_bitmap_isset(allowed, cpu.id) != 0) topology.cpuset.push_back(cpu.id);
  }
  return topology;
}

}  // namespace hpsweep::slurm
