#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "slurm/cpus.hpp"

namespace hpsweep::slurm {

struct Gpu {
  std::string uuid;  // "GPU-..." or "MIG-...", as CUDA_VISIBLE_DEVICES takes it.
  std::string pci;   // "0000:3b:00.0". The MIG instances of a card share it.
  Place place;
  std::uint64_t memory_bytes = 0;
  bool exclusive = false;  // In exclusive-process mode, and without MPS.

  void fields(auto& visit) { visit(uuid, pci, place, memory_bytes, exclusive); }
};

struct VisibleGpus {
  std::vector<Gpu> devices;  // By CUDA ordinal.
  std::string problem;       // Why there are none, if the driver is missing or fails.

  void fields(auto& visit) { visit(devices, problem); }
};

// Loads libcuda.so.1, so that a build without CUDA still finds GPUs. Creates no context.
VisibleGpus ask_driver(const std::vector<Cpu>& machine);

}  // namespace hpsweep::slurm
