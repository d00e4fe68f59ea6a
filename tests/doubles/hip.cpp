// A TEST DOUBLE of ROCm's libamdhip64.so. It lists FAKE_AMD_GPUS devices, and can compute nothing.
// GPU 3 is GPU-0000000000000003, unless FAKE_AMD_NO_UUIDS is set. Each has 64,000 MiB.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int success = 0, no_device = 100;

std::string uuid_of(int gpu) {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016x", gpu);
  return digits.data();
}

// An entry is a position among `gpus`, or a UUID. The list ends at the first that names no GPU.
std::vector<int> filter(const std::vector<int>& gpus, const char* list) {
  if (list == nullptr) return gpus;
  std::vector<int> kept;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    std::size_t i = 0;
    while (i < gpus.size() && entry != std::to_string(i) && entry != "GPU-" + uuid_of(gpus[i])) ++i;
    if (i == gpus.size()) break;
    kept.push_back(gpus[i]);
  }
  return kept;
}

// ROCR's list comes first, and HIP's or CUDA's then picks from what is left.
std::vector<int> visible() {
  const char* count = std::getenv("FAKE_AMD_GPUS");
  std::vector<int> gpus(count != nullptr ? std::strtoul(count, nullptr, 10) : 0);
  std::iota(gpus.begin(), gpus.end(), 0);
  gpus = filter(gpus, std::getenv("ROCR_VISIBLE_DEVICES"));
  const char* list = std::getenv("HIP_VISIBLE_DEVICES");
  return filter(gpus, list != nullptr ? list : std::getenv("CUDA_VISIBLE_DEVICES"));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these names are the library's.
extern "C" {

int hipGetDeviceCount(int* count) {
  *count = static_cast<int>(visible().size());
  return *count == 0 ? no_device : success;
}

int hipDeviceGetUuid(char* bytes, int device) {
  const bool has_none = std::getenv("FAKE_AMD_NO_UUIDS") != nullptr;
  std::ranges::copy(has_none ? "XX" : uuid_of(visible().at(device)), bytes);
  return success;
}

int hipDeviceTotalMem(std::size_t* bytes, int /*device*/) {
  *bytes = std::size_t{64'000} << 20;
  return success;
}

int hipDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, size, "FFFF:%02X:00.0", visible().at(device));
  return success;
}
}
// NOLINTEND(readability-identifier-naming)
