#pragma once

#include "hpsweep/trial.hpp"

namespace hpsweep {

// What a tensor library needs done around each trial. The program links none: it finds this by the
// symbol hpsweep_framework among the libraries that a plugin brings.
class Framework {
 public:
  virtual ~Framework() = default;

  [[nodiscard]] virtual bool has_cuda() const = 0;

  // On the thread that trains.
  virtual void begin(Trial& trial) = 0;
  // begin() has seeded its generators for the trial. This passes over those that the plugin has
  // seeded.
  virtual void reseed(std::uint64_t seed) = 0;
  // The states of those, and no bytes if there are none.
  [[nodiscard]] virtual std::string seeded_generators() const = 0;
  // In place of reseed(), in the first epoch after a resume.
  virtual void restore_generators(const std::string& states, std::uint64_t seed) = 0;
  virtual void save_random_state(StateWriter& writer) = 0;
  virtual void end() = 0;
  // After begin(): allocations past that fraction of each GPU's memory then fail.
  virtual void limit_gpu_memory(const Trial& trial, double fraction) = 0;
};

}  // namespace hpsweep
