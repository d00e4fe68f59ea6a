#pragma once

#include <ATen/core/Generator.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hpsweep {

// LibTorch's default generators. hpsweep seeds them until the plugin does, and never after that.
class TorchGenerators {
 public:
  void begin_trial(c10::Device device, std::uint64_t seed);
  void reseed(std::uint64_t seed);
  // Empty unless the plugin has seeded them.
  [[nodiscard]] std::string seeded_states() const;
  // With no states they get `seed`, or they would repeat the first epoch's draws.
  void restore(const std::string& states, std::uint64_t seed);

 private:
  [[nodiscard]] bool are_the_plugins() const;
  [[nodiscard]] std::vector<at::Generator> in_use() const;
  void seed_all(std::uint64_t seed);

  c10::Device device_ = c10::kCPU;
  std::optional<std::uint64_t> own_seed_;  // Of the CPU's generator, as hpsweep has left it.
};

}  // namespace hpsweep
