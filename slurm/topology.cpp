#include "slurm/topology.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "core/base/files.hpp"
#include "core/base/text.hpp"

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

// Version 2 has "QUOTA PERIOD" in one file, version 1 a file for each. No limit is "max" or -1.
std::optional<double> quota_of(const fs::path& group) {
  const auto line = [&](const char* name) {
    return std::string(trim(read_file(group / name).value_or("")));
  };
  std::string text = line("cpu.max");
  if (text.empty()) text = line("cpu.cfs_quota_us") + " " + line("cpu.cfs_period_us");
  const auto words = split(text, ' ');
  const auto quota = parse_number<std::uint64_t>(words.front());
  const auto period = parse_number<std::uint64_t>(words.back());
  if (words.size() != 2 || quota.value_or(0) == 0 || period.value_or(0) == 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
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

std::optional<double> read_cpu_quota(const fs::path& root) {
  const std::string groups = read_file(root / "proc/self/cgroup").value_or("");
  std::optional<double> tightest;
  for (const std::string_view line : split(groups, '\n')) {
    const auto parts = split(line, ':');  // The hierarchy, its controllers and the group's path.
    if (parts.size() < 3) continue;
    const auto controllers = split(parts[1], ',');
    if (!parts[1].empty() && std::ranges::count(controllers, "cpu") == 0) continue;
    const fs::path mount = root / "sys/fs/cgroup" / parts[1];
    const fs::path own = line.substr(parts[0].size() + parts[1].size() + 2);
    // In a container only the top of this path may exist.
    for (fs::path group = own.relative_path();; group = group.parent_path()) {
      const auto quota = quota_of(mount / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace hpsweep::slurm
