#include "slurm/cpus.hpp"

#include <algorithm>
#include <tuple>

namespace hpsweep::slurm {

Distance distance(Place from, Place to) {
  if (from.socket < 0 || to.socket < 0) return Distance::same_socket;
  // With NUMA turned off in the firmware, one node spans the sockets.
  if (from.numa == to.numa) return Distance::same_numa;
  return from.socket == to.socket ? Distance::same_socket : Distance::far;
}

std::vector<int> ids_of(const std::vector<Cpu>& cpus) {
  std::vector<int> ids(cpus.size());
  std::ranges::transform(cpus, ids.begin(), &Cpu::id);
  std::ranges::sort(ids);
  return ids;
}

int count_cores(const std::vector<Cpu>& cpus) {
  std::vector<int> cores(cpus.size());
  std::ranges::transform(cpus, cores.begin(), &Cpu::core);
  std::ranges::sort(cores);
  return static_cast<int>(std::unique(cores.begin(), cores.end()) - cores.begin());
}

CpuSet::CpuSet(std::vector<Cpu> cpus) {
  std::ranges::sort(
      cpus, {}, [](const Cpu& cpu) { return std::tuple(cpu.place, cpu.id - cpu.core, cpu.id); });
  for (const Cpu& cpu : cpus) {
    if (!runs_.empty() && runs_.back().place == cpu.place &&
        runs_.back().past_core == cpu.id - cpu.core) {
      Run& run = runs_.back();
      if (run.count == 1) run.stride = cpu.id - run.first;
      if (cpu.id == run.first + run.stride * run.count) {
        ++run.count;
        continue;
      }
    }
    runs_.push_back(
        {.place = cpu.place, .past_core = cpu.id - cpu.core, .first = cpu.id, .count = 1});
  }
}

std::vector<Cpu> CpuSet::unpack() const {
  std::vector<Cpu> cpus;
  for (const Run& run : runs_) {
    for (int i = 0; i < run.count; ++i) {
      const int id = run.first + i * run.stride;
      cpus.push_back({.place = run.place, .core = id - run.past_core, .id = id});
    }
  }
  std::ranges::sort(cpus);
  return cpus;
}

}  // namespace hpsweep::slurm
