#include "slurm/gpus.hpp"

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/text.hpp"
#include "slurm/gpu_library.hpp"
#include "slurm/lists.hpp"

namespace hpsweep::slurm {
namespace {

using Uuid = std::array<unsigned char, 16>;

template <class... Args>
void require(const GpuLibrary& driver, const char* name, Args... args) {
  const int code = driver.call(name, args...);
  if (code == GpuLibrary::success) return;
  if (code == GpuLibrary::missing) fail("the NVIDIA driver has no {}", name);
  const char* error = nullptr;
  driver.call("cuGetErrorName", code, &error);
  fail("{} gave {}", name, error != nullptr ? error : fmt::format("error {}", code));
}

bool takes_one_process(const GpuLibrary& driver, int device) {
  constexpr int compute_mode = 20, mps_enabled = 133, exclusive_process = 3;
  int mode = 0, mps = 0;
  driver.call("cuDeviceGetAttribute", &mode, compute_mode, device);
  if (mode != exclusive_process) return false;
  if (driver.call("cuDeviceGetAttribute", &mps, mps_enabled, device) == GpuLibrary::success)
    return mps == 0;
  // An older driver cannot tell, so look for the pipe of MPS's daemon.
  const fs::path pipes =
      environment_variable("CUDA_MPS_PIPE_DIRECTORY").value_or("/tmp/nvidia-mps");
  std::error_code unknown;
  return !fs::exists(pipes / "control", unknown);
}

std::string read_uuid(const GpuLibrary& driver, int device) {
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

// Without ROCm's development files, the library has only its name with a version.
GpuLibrary load_hip() {
  const std::string rocm = environment_variable("ROCM_PATH").value_or("/opt/rocm") + "/lib/";
  for (const std::string& folder : {std::string(), rocm}) {
    for (const char* version : {"", ".7", ".6", ".5"}) {
      const GpuLibrary hip((folder + "libamdhip64.so" + version).c_str());
      if (hip.loaded()) return hip;
    }
  }
  return GpuLibrary("libamdhip64.so");
}

VisibleGpus ask_hip(const GpuLibrary& hip, const std::vector<Cpu>& machine) {
  const auto failure = [](const char* call, int code) {
    return VisibleGpus{.problem = fmt::format("ROCm's {} gave error {}", call, code), .amd = true};
  };
  int count = 0;
  if (const int code = hip.call("hipGetDeviceCount", &count))
    return failure("hipGetDeviceCount", code);
  VisibleGpus visible{.amd = true};
  for (int device = 0; device < count; ++device) {
    std::array<char, 32> bus_id{}, digits{};
    if (const int code =
            hip.call("hipDeviceGetPCIBusId", bus_id.data(), int{bus_id.size() - 1}, device))
      return failure("hipDeviceGetPCIBusId", code);
    const std::string pci = lower_case(bus_id.data());
    // HIP's UUID is 16 hexadecimal digits as text, and "XX" on a card that has none.
    hip.call("hipDeviceGetUuid", digits.data(), device);
    const std::string uuid = digits.data();
    const bool has_uuid =
        uuid.size() == 16 && uuid.find_first_not_of("0123456789abcdef") == uuid.npos;
    std::size_t memory_bytes = 0;
    hip.call("hipDeviceTotalMem", &memory_bytes, device);
    visible.devices.push_back(
        {has_uuid ? "GPU-" + uuid : "PCI-" + pci, pci, place_of(pci, machine), memory_bytes});
  }
  return visible;
}

VisibleGpus ask_cuda(const GpuLibrary& driver, const std::vector<Cpu>& machine) {
  try {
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

// The entry at that position in a list of visible GPUs. Without a list, it is the position itself.
std::string entry_in(const std::string& list, int position) {
  const auto entries = parse_gpu_list(list);
  return position < std::ssize(entries) ? entries[position] : std::to_string(position);
}

}  // namespace

VisibleGpus ask_driver(const std::vector<Cpu>& machine) {
  const GpuLibrary cuda("libcuda.so.1");
  VisibleGpus nvidia = ask_cuda(cuda, machine);
  if (!nvidia.devices.empty()) return nvidia;
  const GpuLibrary hip = load_hip();
  VisibleGpus amd =
      hip.loaded() ? ask_hip(hip, machine)
                   : VisibleGpus{.problem = "ROCm's libamdhip64.so cannot be loaded", .amd = true};
  return !amd.devices.empty() || (!cuda.loaded() && may_have_amd_gpus()) ? amd : nvidia;
}

Environment variables_for_gpus(const Environment& environment, const std::vector<int>& ordinals,
                               bool amd) {
  // HIP's list, or else CUDA's, picks from the GPUs that ROCR's list has left.
  const std::string inner = text_of(environment, amd && environment.contains("HIP_VISIBLE_DEVICES")
                                                     ? "HIP_VISIBLE_DEVICES"
                                                     : "CUDA_VISIBLE_DEVICES");
  std::vector<std::string> names, positions;
  for (const int ordinal : ordinals) {
    const std::string entry = entry_in(inner, ordinal);
    const auto index = amd ? parse_number<int>(entry) : std::nullopt;
    positions.push_back(std::to_string(names.size()));
    names.push_back(index ? entry_in(text_of(environment, "ROCR_VISIBLE_DEVICES"), *index) : entry);
  }
  if (!amd) return {{"CUDA_VISIBLE_DEVICES", join(names, ",")}};
  const std::string all = join(positions, ",");
  return {{"ROCR_VISIBLE_DEVICES", join(names, ",")},
          {"HIP_VISIBLE_DEVICES", all},
          {"CUDA_VISIBLE_DEVICES", all},
          {"GPU_DEVICE_ORDINAL", all}};
}

bool may_have_amd_gpus() {
  std::error_code unknown;
  return fs::exists("/dev/kfd", unknown) ||
         (environment_variable("ROCR_VISIBLE_DEVICES") && !fs::exists("/dev/nvidiactl", unknown));
}

}  // namespace hpsweep::slurm
