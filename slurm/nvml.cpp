#include "slurm/nvml.hpp"

#include <map>
#include <span>

namespace hpsweep::slurm {
namespace {

// As nvmlUtilization_t, nvmlMemory_t and nvmlProcessInfo_v2_t.
struct NvmlUtilization {
  unsigned gpu = 0, memory = 0;
};
struct NvmlMemory {
  std::uint64_t total = 0, free = 0, used = 0;
};
struct NvmlProcess {
  unsigned pid = 0;
  std::uint64_t bytes = 0;
  unsigned gpu_instance = 0, compute_instance = 0;
};

// The clients of MPS are listed apart, and by some drivers twice.
std::map<pid_t, std::uint64_t> memory_by_process(const GpuLibrary& nvml, void* device) {
  constexpr std::uint64_t not_available = -1;
  constexpr unsigned most_processes = 1024;
  std::map<pid_t, std::uint64_t> held;
  for (const char* call :
       {"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetMPSComputeRunningProcesses_v3"}) {
    std::vector<NvmlProcess> listed(most_processes);
    unsigned count = most_processes;
    if (nvml.call(call, device, &count, listed.data()) != GpuLibrary::success) continue;
    for (const NvmlProcess& process : std::span(listed).first(count)) {
      if (process.bytes != not_available) held[static_cast<pid_t>(process.pid)] = process.bytes;
    }
  }
  return held;
}

}  // namespace

Nvml::Nvml(const std::vector<std::string>& uuids) {
  if (library_.call("nvmlInit_v2") != GpuLibrary::success) return;
  for (const std::string& uuid : uuids) {
    void* device = nullptr;
    if (library_.call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device) == GpuLibrary::success)
      devices_.push_back(device);
  }
}

GpuReading Nvml::read(const std::function<bool(pid_t)>& is_ours, bool alone) const {
  GpuReading reading;
  double percent = 0;
  int answers = 0;
  for (void* device : devices_) {
    NvmlUtilization use;
    if (library_.call("nvmlDeviceGetUtilizationRates", device, &use) == GpuLibrary::success) {
      percent += use.gpu;
      reading.percent = percent / ++answers;
    }
    NvmlMemory memory;
    if (library_.call("nvmlDeviceGetMemoryInfo", device, &memory) != GpuLibrary::success) continue;
    std::optional<std::uint64_t> ours;
    for (const auto& [pid, bytes] : memory_by_process(library_, device)) {
      if (is_ours(pid)) ours = ours.value_or(0) + bytes;
    }
    if (!ours && alone) ours = memory.used;
    if (reading.total_bytes == 0 || ours > reading.memory_bytes) {
      reading.memory_bytes = ours;
      reading.total_bytes = memory.total;
    }
  }
  return reading;
}

}  // namespace hpsweep::slurm
