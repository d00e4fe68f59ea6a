#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/base/step.hpp"
#include "hpsweep/communicator.hpp"

namespace hpsweep {

// A rank's GPU, and the communicator between the GPUs of its slot.
class Gpu : public Communicator {
 public:
  struct Setup {
    int ordinal = 0, rank = 0, size = 1;
    Communicator* host = nullptr;            // The same ranks, over MPI.
    std::function<void(const Step&)> agree;  // Throws unless every rank takes this step.
    double timeout_seconds = 0;              // For connecting, and for work to drain.
  };

  // Collective. Selects the GPU for this thread, and connects the ranks if any is unconnected.
  virtual void connect() = 0;

  // Waits for the work that was queued. If `failed`, aborts it instead.
  virtual void end_trial(bool failed) = 0;

  // The monitor thread calls these two, since the training thread may be stuck in a collective.
  virtual void abort() = 0;
  virtual std::optional<std::string> network_error() = 0;

  // Why this process can no longer use the GPU, if it cannot.
  virtual std::optional<std::string> damage() = 0;
};

// The backend is a module that exports this as hpsweep_open_gpu. Loaded after the plugin, it uses
// the NCCL that LibTorch brought, and the program itself starts without any CUDA library.
using OpenGpu = Gpu*(const Gpu::Setup&);

}  // namespace hpsweep
