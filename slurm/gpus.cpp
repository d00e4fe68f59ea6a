#include "slurm/gpus.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/text.hpp"

namespace hpsweep::slurm {
namespace {

using Uuid = std::array<unsigned char, 16>;

// The driver's calls take plain ints and pointers, so its header is not needed.
class Driver {
 public:
  // Never closed: the driver has threads of its own once it is initialised.
  Driver() : library_(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) fail("the NVIDIA driver's libcuda.so.1 cannot be loaded");
  }

  [[nodiscard]] bool has(const char* name) const { return dlsym(library_, name) != nullptr; }

  template <class... Args>
  void call(const char* name, Args... args) const {
    const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(library_, name));
    if (function == nullptr) fail("the NVIDIA driver has no {}", name);
    if (const int code = function(args...)) fail("{} gave {}", name, error_name(code));
  }

 private:
  [[nodiscard]] std::string error_name(int code) const {
    const auto get =
        reinterpret_cast<int (*)(int, const char**)>(dlsym(library_, "cuGetErrorName"));
    const char* name = nullptr;
    return get != nullptr && get(code, &name) == 0 ? name : fmt::format("error {}", code);
  }

  void* library_;
};

std::string read_uuid(const Driver& driver, int device) {
  Uuid card{};
  driver.call("cuDeviceGetUuid", &card, device);
  // Only the second version tells a card's MIG instances apart.
  Uuid own = card;
  if (driver.has("cuDeviceGetUuid_v2")) driver.call("cuDeviceGetUuid_v2", &own, device);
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
    const Driver driver;
    driver.call("cuInit", 0U);
    int count = 0;
    driver.call("cuDeviceGetCount", &count);
    VisibleGpus visible;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      int device = 0;
      driver.call("cuDeviceGet", &device, ordinal);
      std::array<char, 32> bus_id{};
      driver.call("cuDeviceGetPCIBusId", bus_id.data(), int{bus_id.size() - 1}, device);
      const std::string pci = lower_case(bus_id.data());
      visible.devices.push_back({read_uuid(driver, device), pci, place_of(pci, machine)});
    }
    return visible;
  } catch (const Error& error) {
    return {.problem = error.what()};
  }
}

}  // namespace hpsweep::slurm
