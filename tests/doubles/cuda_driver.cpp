// A TEST DOUBLE of libcuda.so.1. It lists FAKE_GPUS devices, and can compute nothing.
// GPU 3 is GPU-00000003-0000-0000-0000-000000000000. Each has 16,000 MiB. FAKE_COMPUTE_MODE and
// FAKE_MPS give those two attributes; without the latter it acts as a driver too old to have it.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int success = 0, no_device = 100, invalid_value = 1, invalid_device = 101,
              not_initialized = 3;
bool initialized = false;

bool names(const std::string& entry, int gpu) {
  std::array<char, 48> uuid{};
  std::snprintf(uuid.data(), uuid.size(), "GPU-%08x-0000-0000-0000-000000000000", gpu);
  return entry == std::to_string(gpu) ||
         (entry.starts_with("GPU-") && std::string(uuid.data()).starts_with(entry));
}

// As in the real driver, the list ends at the first entry that names no GPU.
std::vector<int> visible() {
  const char* count = std::getenv("FAKE_GPUS");
  std::vector<int> all(count != nullptr ? std::strtoul(count, nullptr, 10) : 0), listed;
  std::ranges::generate(all, [next = 0]() mutable { return next++; });
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const auto found = std::ranges::find_if(all, [&](int gpu) { return names(entry, gpu); });
    if (found == all.end()) break;
    listed.push_back(*found);
  }
  return listed;
}

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) {
  initialized = !visible().empty();
  return initialized ? success : no_device;
}

int cuGetErrorName(int code, const char** name) {
  *name = code == no_device ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_INVALID_DEVICE";
  return success;
}

int cuDeviceGetCount(int* count) {
  if (!initialized) return not_initialized;
  *count = static_cast<int>(visible().size());
  return success;
}

int cuDeviceGet(int* device, int ordinal) {
  const std::vector<int> gpus = visible();
  if (ordinal < 0 || ordinal >= std::ssize(gpus)) return invalid_device;
  *device = gpus[ordinal];
  return success;
}

int cuDeviceGetUuid(std::array<unsigned char, 16>* uuid, int device) {
  *uuid = {0, 0, 0, static_cast<unsigned char>(device)};
  return success;
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  *bytes = std::size_t{16'000} << 20;
  return success;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const char* text = std::getenv(attribute == 20 ? "FAKE_COMPUTE_MODE" : "FAKE_MPS");
  if (text == nullptr) return invalid_value;
  *value = std::stoi(text);
  return success;
}

// In a PCI domain that the host lacks, so that no real device lends it a NUMA node.
int cuDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, size, "FFFF:%02X:00.0", device);
  return success;
}
}
