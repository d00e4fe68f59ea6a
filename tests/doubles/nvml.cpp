// A TEST DOUBLE of libnvidia-ml.so.1, for GPUs of 16,000 MiB. It reads what to answer from the
// folder FAKE_NVML_DIR: the use from the file `percent`, and a process's MiB from a file named by
// its number. Without `percent` it acts as a MIG instance. The folder `mps` holds the clients of
// MPS.
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

namespace fs = std::filesystem;

constexpr int success = 0, not_supported = 3, driver_not_loaded = 9;

struct Utilization {
  unsigned gpu, memory;
};
struct Memory {
  std::uint64_t total, free, used;
};
struct Process {
  unsigned pid;
  std::uint64_t bytes;
  unsigned gpu_instance, compute_instance;
};

fs::path folder() { return std::getenv("FAKE_NVML_DIR"); }

void list(const fs::path& directory, auto visit) {
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(directory, missing)) {
    const auto pid =
        static_cast<unsigned>(std::strtoul(entry.path().filename().c_str(), nullptr, 10));
    std::uint64_t megabytes = 0;
    if (pid > 0 && std::ifstream(entry.path()) >> megabytes) visit(Process{pid, megabytes << 20});
  }
}

int list_into(const fs::path& directory, unsigned* count, Process* processes) {
  *count = 0;
  list(directory, [&](const Process& process) { processes[(*count)++] = process; });
  return success;
}

}  // namespace

extern "C" {

int nvmlInit_v2() { return std::getenv("FAKE_NVML_DIR") != nullptr ? success : driver_not_loaded; }

int nvmlDeviceGetHandleByUUID(const char* /*uuid*/, void** device) {
  static int card = 0;
  *device = &card;
  return success;
}

int nvmlDeviceGetUtilizationRates(void* /*device*/, Utilization* use) {
  return std::ifstream(folder() / "percent") >> use->gpu ? success : not_supported;
}

int nvmlDeviceGetMemoryInfo(void* /*device*/, Memory* memory) {
  *memory = {std::uint64_t{16'000} << 20, 0, 0};
  list(folder(), [&](const Process& process) { memory->used += process.bytes; });
  memory->free = memory->total - memory->used;
  return success;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void* /*device*/, unsigned* count, Process* processes) {
  return list_into(folder(), count, processes);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(void* /*device*/, unsigned* count,
                                               Process* processes) {
  return list_into(folder() / "mps", count, processes);
}
}
