#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "slurm/gpu_library.hpp"

namespace hpsweep::slurm {

struct GpuReading {
  // How much of NVML's last sampling period any process had a kernel running. Unknown under MIG.
  std::optional<double> percent;
  std::optional<std::uint64_t> memory_bytes;  // That our processes hold.
  std::uint64_t total_bytes = 0;
};

// Reads GPUs through NVML, which comes with the driver. It creates no CUDA context.
class Nvml {
 public:
  // Where NVML is missing or fails, the readings are empty.
  explicit Nvml(const std::vector<std::string>& uuids);

  // The mean use of the GPUs, and the most memory on any of them. In a container NVML lists other
  // process numbers than ours; our processes are then taken to hold all that is used, if `alone`.
  [[nodiscard]] GpuReading read(const std::function<bool(pid_t)>& is_ours, bool alone) const;

 private:
  GpuLibrary library_{"libnvidia-ml.so.1"};
  std::vector<void*> devices_;
};

}  // namespace hpsweep::slurm
