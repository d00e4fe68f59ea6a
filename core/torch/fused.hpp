#pragma once

#include "hpsweep/torch.hpp"

namespace hpsweep {

// While it lives, the Fused optimizers that take a step on this thread report to it.
struct FusedSteps {
  explicit FusedSteps(const torch::optim::Optimizer* expected);
  FusedSteps(const FusedSteps&) = delete;
  FusedSteps& operator=(const FusedSteps&) = delete;
  ~FusedSteps();

  const torch::optim::Optimizer* optimizer;
  FusedSteps* outer;

  // Given in a capture: each group's learning rate and Adam's count of steps, on the device. The
  // counts on the host are then left alone, and listed for whoever replays the graph.
  std::vector<torch::Tensor> rates;
  torch::Tensor count;
  std::vector<std::int64_t*> host_counts;

  int fused = 0, unfused = 0;  // Steps of `optimizer`.
  int others = 0;
};

// The options that a captured step holds as constants, which are all but the learning rate.
std::vector<double> constant_options(const torch::optim::OptimizerOptions& options);

}  // namespace hpsweep
