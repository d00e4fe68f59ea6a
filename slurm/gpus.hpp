#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "slurm/allocation.hpp"
#include "slurm/cpus.hpp"

namespace hpsweep::slurm {

struct Gpu {
  std::string uuid;  // "GPU-..." or "MIG-...", or "PCI-..." for an AMD GPU that has none.
  std::string pci;   // "0000:3b:00.0". The MIG instances of a card share it.
  Place place;
  std::uint64_t memory_bytes = 0;
  bool exclusive = false;  // In exclusive-process mode, and without MPS.

  void fields(auto& visit) { visit(uuid, pci, place, memory_bytes, exclusive); }
};

struct VisibleGpus {
  std::vector<Gpu> devices;  // By CUDA's or HIP's ordinal.
  std::string problem;       // Why there are none, if the driver is missing or fails.
  bool amd = false;          // The GPUs are AMD's. Without a driver, this is a guess.

  void fields(auto& visit) { visit(devices, problem, amd); }
};

inline constexpr std::array gpu_list_variables{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                               "HIP_VISIBLE_DEVICES"};

// Loads libcuda.so.1, or else HIP, so that a build without them finds GPUs. Creates no context.
VisibleGpus ask_driver(const std::vector<Cpu>& machine);

// The variables that show a child these GPUs of this process, in this order, and no others.
Environment variables_for_gpus(const Environment& environment, const std::vector<int>& ordinals,
                               bool amd);

// Whether this node has AMD's kernel driver, or GPUs are listed for ROCm and it lacks NVIDIA's.
bool may_have_amd_gpus();

}  // namespace hpsweep::slurm
