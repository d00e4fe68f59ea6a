#pragma once

#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include "hpsweep/trial.hpp"

// For plugins that use LibTorch. Before each trial hpsweep sets LibTorch's threads and device and
// seeds it. It seeds it again before each epoch, unless the plugin has called torch::manual_seed:
// then each rank's generators are checkpointed instead.
namespace hpsweep {

// The rank's GPU, or else the CPU.
torch::Device device(const Trial& trial);

// This rank's part of a batch, on its device. Inputs are floats; bytes are divided by 255.
struct Batch {
  torch::Tensor inputs, labels;
  // 0 if a short batch left this rank nothing. The tensors then hold a stand-in, which counts for
  // nothing, so that the rank takes the same steps as the others. In training, a lone sample is
  // there twice, since batch normalisation refuses one.
  std::int64_t count = 0;
};

namespace detail {
class Replayer;
}

// A range of batches, to walk once.
class Batches {
 public:
  class Iterator {
   public:
    explicit Iterator(const Batches& batches) : batches_(&batches) {}
    Batch operator*() const { return batches_->load_(step_); }
    void operator++() { ++step_; }
    bool operator==(std::default_sentinel_t) const { return step_ == batches_->steps_; }

   private:
    const Batches* batches_;
    std::int64_t step_ = 0;
  };

  Batches(std::int64_t steps, std::function<Batch(std::int64_t)> load)
      : steps_(steps), load_(std::move(load)) {}
  [[nodiscard]] Iterator begin() const { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class detail::Replayer;

  std::int64_t steps_;
  std::function<Batch(std::int64_t)> load_;
};

// Makes a trial's ranks train one model. It moves the model to the device and gives every rank the
// weights of rank 0. While it lives, each backward() averages the gradients over the ranks and
// then copies rank 0's buffers to the others. Make it before the optimizer.
class DataParallel {
 public:
  DataParallel(Trial& trial, torch::nn::Module& model);
  template <class Impl>
  DataParallel(Trial& trial, torch::nn::ModuleHolder<Impl>& model) : DataParallel(trial, *model) {}
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;
  ~DataParallel();

  // From trial.data(). `batch_size` is the whole trial's. Training batches are shuffled by the
  // trial's seed and the epoch, and weigh each rank's gradient by its share of the batch.
  Batches train_batches(int epoch, std::int64_t batch_size);
  Batches validation_batches(std::int64_t batch_size);

  // For data of your own: this rank's share of the next batch. At first, 1 / world_size.
  void set_share(double share);

 private:
  class Reducer;

  Trial& trial_;
  std::unique_ptr<Reducer> reducer_;  // None for a single rank.
};

// LibTorch's Adam, AdamW or SGD, with the same options and results, that updates all parameters in
// one pass: Fused<torch::optim::Adam> optimizer(model.parameters(), lr).
template <class Optimizer>
class Fused final : public Optimizer {
 public:
  using Optimizer::Optimizer;
  torch::Tensor step(typename Optimizer::LossClosure closure = nullptr) override;
};
extern template class Fused<torch::optim::Adam>;
extern template class Fused<torch::optim::AdamW>;
extern template class Fused<torch::optim::SGD>;

// As torch::linear, with ReLU if asked, and as torch::cross_entropy_loss. On the CPU each is a
// single step for autograd, whose overhead is much of a small model's time.
enum class Activation { none, relu };
torch::Tensor linear(const torch::Tensor& inputs, const torch::Tensor& weight,
                     const torch::Tensor& bias, Activation activation = Activation::none);
torch::Tensor cross_entropy(const torch::Tensor& scores, const torch::Tensor& labels);

// Means over all samples on all ranks. The sums stay on the device until reduce().
class Means {
 public:
  explicit Means(Trial& trial) : trial_(trial) {}

  // `mean` is a scalar: the mean over `count` samples.
  void add(const std::string& name, const torch::Tensor& mean, std::int64_t count);

  // Collective; every rank must have added the same names. Starts afresh.
  Metrics reduce();

 private:
  struct Sum {
    std::string name;
    torch::Tensor total;
    std::int64_t count = 0;
  };

  Trial& trial_;
  std::vector<Sum> sums_;
};

// Takes a step of training or validation, and on a GPU replays it as a CUDA graph, which launches
// all its kernels at once. A replay repeats the step's work on the GPU, and none of its C++. So
// whatever differs from step to step must be an input, a tensor that is changed in place, or the
// learning rate. A step that cannot be captured runs as it is, after one warning that says why.
class Graphed {
 public:
  using Tensors = std::vector<torch::Tensor>;
  using Step = std::function<Tensors(const Tensors& inputs)>;

  // `step` calls zero_grad(), backward() and step() once each. The optimizer must be a Fused one.
  Graphed(Trial& trial, torch::nn::Module& model, torch::optim::Optimizer& optimizer, Step step);
  // For a step that changes no weights.
  Graphed(Trial& trial, torch::nn::Module& model, Step step);
  Graphed(const Graphed&) = delete;
  Graphed& operator=(const Graphed&) = delete;
  ~Graphed();

  Tensors operator()(const Tensors& inputs);

  // Takes the step on each batch's inputs and labels. The step returns a scalar for each name,
  // which is added to `means`. This is the faster form, as gathering and adding up are replayed
  // too.
  void run(const Batches& batches, Means& means, const std::vector<std::string>& names);

  // From now on the step runs as it is.
  void disable();

 private:
  std::unique_ptr<detail::Replayer> replayer_;
};

void save_state(StateWriter& writer, const std::string& key, const torch::Tensor& tensor);
void load_state(StateReader& reader, const std::string& key, torch::Tensor& tensor);

// Under the keys of its Python twin's state_dict().
void save_state(StateWriter& writer, const std::string& key, const torch::nn::Module& model);
void load_state(StateReader& reader, const std::string& key, torch::nn::Module& model);

template <class Impl>
void save_state(StateWriter& writer, const std::string& key,
                const torch::nn::ModuleHolder<Impl>& model) {
  save_state(writer, key, *model);
}
template <class Impl>
void load_state(StateReader& reader, const std::string& key, torch::nn::ModuleHolder<Impl>& model) {
  load_state(reader, key, *model);
}

// SGD, Adam, AdamW, RMSprop and Adagrad.
void save_state(StateWriter& writer, const std::string& key,
                const torch::optim::Optimizer& optimizer);
void load_state(StateReader& reader, const std::string& key, torch::optim::Optimizer& optimizer);

Stateful stateful(Trial& trial, torch::nn::Module& model);
Stateful stateful(Trial& trial, torch::optim::Optimizer& optimizer);
template <class Impl>
Stateful stateful(Trial& trial, torch::nn::ModuleHolder<Impl>& model) {
  return stateful(trial, *model);
}

namespace detail {
// Keeps the linker from dropping the library that seeds LibTorch, in a plugin that calls none of
// it.
[[gnu::used]] inline const auto keep_linked = &device;
}  // namespace detail

}  // namespace hpsweep
