#include "slurm/gpus.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/text.hpp"
#include "slurm/nvidia_library.hpp"

namespace hpsweep::slurm {
namespace {

using Uuid = std::array<unsigned char, 16>;

template <class... Args>
void require(const NvidiaLibrary& driver, const char* name, Args... args) {
  const int code = driver.call(name, args...);
  if (code == NvidiaLibrary::success) return;
  if (code == NvidiaLibrary::missing) fail("the NVIDIA driver has no {}", name);
  const char* error = nullptr;
  driver.call("cuGetErrorName", code, &error);
  fail("{} gave {}", name, error != nullptr ? error : fmt::format("error {}", code));
}

bool takes_one_process(const NvidiaLibrary& driver, int device) {
  constexpr int compute_mode = 20, mps_enabled = 133, exclusive_process = 3;
  int mode = 0, mps = 0;
  driver.call("cuDeviceGetAttribute", &mode, compute_mode, device);
  if (mode != exclusive_process) return false;
  if (driver.call("cuDeviceGetAttribute", &mps, mps_enabled, device) == NvidiaLibrary::success)
    return mps == 0;
  // An older driver cannot tell, so look for the pipe of MPS's daemon.
  const fs::path pipes =
      environment_variable("CUDA_MPS_PIPE_DIRECTORY").value_or("/tmp/nvidia-mps");
  std::error_code unknown;
  return !fs::exists(pipes / "control", unknown);
}

std::string read_uuid(const NvidiaLibrary& driver, int device) {
  Uuid card{};
  require(driver, "cuDeviceGetUuid", &card, device);
  // Only the second version tells a card's MIG instances apart.
  Uuid own = card;
  driver.call("cuDeviceGetUuid_v2", &own, device);
  std::string text = own == card ? "GPU" : "MIG";
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", own[i]);
  }
  return text;
}

Place place_of(const std::string& pci, const std::vector<Cpu>& machine) {
  const auto text = read_file(fs::path("/sys/bus/pci/devices") / pci / "numa_node");
  const int numa = parse_number<int>(trim(text.value_or(""))).value_or(-1);
  const auto cpu = std::ranges::find(machine, numa, [](const Cpu& c) { return c.place.numa; });
  return cpu == machine.end() ? Place{} : cpu->place;
}

}  // namespace

VisibleGpus ask_driver(const std::vector<Cpu>& machine) {
  try {
    const NvidiaLibrary driver("libcuda.so.1");
    if (!driver.loaded()) fail("the NVIDIA driver's libcuda.so.1 cannot be loaded");
    require(driver, "cuInit", 0U);
    int count = 0;
    require(driver, "cuDeviceGetCount", &count);
    VisibleGpus visible;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      int device = 0;
      require(driver, "cuDeviceGet", &device, ordinal);
      std::array<char, 32> bus_id{};
      require(driver, "cuDeviceGetPCIBusId", bus_id.data(), int{bus_id.size() - 1}, device);
      const std::string pci = lower_case(bus_id.data());
      std::size_t memory_bytes = 0;
      driver.call("cuDeviceTotalMem_v2", &memory_bytes, device);
      visible.devices.push_back({read_uuid(driver, device), pci, place_of(pci, machine),
                                 memory_bytes, takes_one_process(driver, device)});
    }
    return visible;
  } catch (const Error& error) {
    return {.problem = error.what()};
  }
}

}  // namespace hpsweep::slurm
