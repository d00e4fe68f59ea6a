#include "core/torch/generators.hpp"

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>

#include <mutex>

namespace hpsweep {

std::vector<at::Generator> TorchGenerators::in_use() const {
  std::vector generators{at::globalContext().defaultGenerator(c10::kCPU)};
  if (!device_.is_cpu()) generators.push_back(at::globalContext().defaultGenerator(device_));
  return generators;
}

bool TorchGenerators::are_the_plugins() const { return in_use()[0].current_seed() != own_seed_; }

// The CPU's generator draws by the seed's low 32 bits alone. A higher bit tells hpsweep's seed from
// the plugin's, even if that is trial.seed() too.
void TorchGenerators::seed_all(std::uint64_t seed) {
  at::manual_seed(seed);
  own_seed_ = seed | std::uint64_t{1} << 62;
  at::Generator cpu = in_use()[0];
  const std::lock_guard lock(cpu.mutex());
  cpu.set_current_seed(*own_seed_);
}

void TorchGenerators::begin_trial(c10::Device device, std::uint64_t seed) {
  device_ = device;
  seed_all(seed);
}

void TorchGenerators::reseed(std::uint64_t seed) {
  if (!are_the_plugins()) seed_all(seed);
}

std::string TorchGenerators::seeded_states() const {
  std::string states;
  if (!are_the_plugins()) return states;
  for (at::Generator& generator : in_use()) {
    const std::lock_guard lock(generator.mutex());
    const at::Tensor state = generator.get_state();
    states.append(static_cast<const char*>(state.const_data_ptr()), state.nbytes());
  }
  return states;
}

void TorchGenerators::restore(const std::string& states, std::uint64_t seed) {
  const bool stay_the_plugins = !states.empty() || are_the_plugins();
  seed_all(seed);
  if (stay_the_plugins) own_seed_.reset();
  std::size_t at = 0;
  for (at::Generator& generator : in_use()) {
    const std::lock_guard lock(generator.mutex());
    const at::Tensor state = generator.get_state();
    // A run on the CPU has stored no state for a GPU.
    if (states.size() - at < state.nbytes()) return;
    at += states.copy(static_cast<char*>(state.data_ptr()), state.nbytes(), at);
    generator.set_state(state);
  }
}

}  // namespace hpsweep
