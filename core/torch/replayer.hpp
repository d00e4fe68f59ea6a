#pragma once

#include <map>

#include "core/torch/cuda.hpp"
#include "hpsweep/torch.hpp"

namespace hpsweep::detail {

// What Graphed does: for each call, it decides to warm up, capture, replay or fall back. It knows
// no CUDA, so that it can be tested on a CPU.
class Replayer {
 public:
  using Tensors = Graphed::Tensors;
  using Step = Graphed::Step;

  // With no `graphs`, the step runs as it is.
  Replayer(Trial& trial, torch::nn::Module& model, torch::optim::Optimizer* optimizer, Step step,
           std::unique_ptr<cuda::Graphs> graphs);

  Tensors call(const Tensors& inputs) { return take(step_, inputs, 0); }
  void run(const Batches& batches, Means& means, const std::vector<std::string>& names);
  void disable();

 private:
  using Key = std::vector<std::int64_t>;

  struct Graph {
    std::size_t number = 0;
    Tensors inputs, outputs, gradients;
    std::vector<std::int64_t*> host_counts;
  };

  // All that holds for one set of graphs. When the settings change, it is made anew.
  struct Cache {
    Key settings;
    std::map<Key, int> warm_ups;  // By the inputs' shapes, as the graphs are.
    std::map<Key, Graph> graphs;
    // What the graphs read in place of the optimizer's numbers, and the values that they hold.
    Tensors rates;
    torch::Tensor count;
    std::vector<double> held_rates;
    std::int64_t held_count = -1;
  };

  // `variant` tells apart bodies that take inputs of the same shapes.
  Tensors take(const Step& body, const Tensors& inputs, std::int64_t variant);
  Tensors warm_up(const Step& body, const Tensors& inputs);
  const Graph* capture(const Step& body, const Tensors& inputs, const Key& shapes);
  Tensors replay(const Graph& graph, const Tensors& inputs);
  void give_up(std::string_view reason);

  [[nodiscard]] Key settings() const;
  [[nodiscard]] std::vector<double> rates() const;
  [[nodiscard]] Tensors gradients() const;
  void set_gradients(const Tensors& gradients);

  Trial& trial_;
  torch::nn::Module& model_;
  torch::optim::Optimizer* optimizer_;
  Step step_;
  std::vector<std::shared_ptr<torch::nn::Module>> modules_;
  Tensors weights_, buffers_, totals_;
  Cache cache_;
  std::unique_ptr<cuda::Graphs> graphs_;  // Last, so that it waits for replays before tensors go.
  std::uint64_t seed_ = 0;
  int calls_without_replay_ = 0;
  bool has_stepped_ = false;
};

}  // namespace hpsweep::detail
