#include "classifier.hpp"

#include <ATen/autocast_mode.h>
#include <torch/utils.h>

#include <numbers>

namespace {

std::unique_ptr<torch::optim::Optimizer> make_optimizer(hpsweep::Trial& trial,
                                                        const std::vector<torch::Tensor>& weights,
                                                        double lr) {
  namespace optim = torch::optim;
  using hpsweep::Fused;
  const auto name = trial.keyword("optimizer", {"adam", "adamw", "sgd"});
  const auto decay = trial.param("weight_decay", 0.0);
  if (name == "sgd") {
    const auto momentum = trial.param("momentum", 0.0);
    return std::make_unique<Fused<optim::SGD>>(
        weights, optim::SGDOptions(lr).momentum(momentum).weight_decay(decay));
  }
  if (name == "adamw")
    return std::make_unique<Fused<optim::AdamW>>(weights,
                                                 optim::AdamWOptions(lr).weight_decay(decay));
  return std::make_unique<Fused<optim::Adam>>(weights, optim::AdamOptions(lr).weight_decay(decay));
}

// While it lives, products are taken in bfloat16. The weights stay in float32.
class MixedPrecision {
 public:
  explicit MixedPrecision(torch::DeviceType device) : device_(device) {
    at::autocast::set_autocast_dtype(device_, at::kBFloat16);
    at::autocast::set_autocast_enabled(device_, true);
  }
  MixedPrecision(const MixedPrecision&) = delete;
  MixedPrecision& operator=(const MixedPrecision&) = delete;
  ~MixedPrecision() {
    at::autocast::set_autocast_enabled(device_, false);
    at::autocast::clear_cache();
  }

 private:
  torch::DeviceType device_;
};

}  // namespace

void train_classifier(hpsweep::Trial& trial, Classifier& model) {
  const auto batch_size = trial.param<std::int64_t>("batch_size", 128);
  const auto lr = trial.param("lr", 1e-3);
  const bool cosine = trial.keyword("lr_schedule", {"constant", "cosine"}) == "cosine";
  const bool mixed = trial.keyword("precision", {"fp32", "bf16"}) == "bf16";
  const auto scores_of = [&](const torch::Tensor& inputs) {
    if (!mixed) return model.forward(inputs);
    const MixedPrecision scope(inputs.device().type());
    return model.forward(inputs).to(torch::kFloat);
  };

  hpsweep::DataParallel parallel(trial, model);
  const auto optimizer = make_optimizer(trial, model.parameters(), lr);
  using Tensors = hpsweep::Graphed::Tensors;
  hpsweep::Graphed train(trial, model, *optimizer, [&](const Tensors& batch) {
    optimizer->zero_grad();
    const torch::Tensor loss = hpsweep::cross_entropy(scores_of(batch[0]), batch[1]);
    loss.backward();
    optimizer->step();
    return Tensors{loss};
  });
  hpsweep::Graphed validate(trial, model, [&](const Tensors& batch) {
    const torch::NoGradGuard no_grad;
    const torch::Tensor scores = scores_of(batch[0]);
    return Tensors{hpsweep::cross_entropy(scores, batch[1]),
                   scores.argmax(1).eq(batch[1]).to(torch::kDouble).mean()};
  });
  // The steps of several ranks cannot be captured.
  if (!trial.param("cuda_graphs", trial.world_size() == 1)) {
    train.disable();
    validate.disable();
  }

  for (const int epoch : trial.epochs(model, *optimizer)) {
    if (cosine) {
      const auto limit = trial.max_progress();
      const double angle = limit ? std::numbers::pi * trial.progress() / *limit
                                 : std::numbers::pi * (epoch - 1) / trial.max_epochs().value_or(1);
      optimizer->param_groups()[0].options().set_lr(lr * (1 + std::cos(angle)) / 2);
    }
    hpsweep::Means means(trial);
    model.train();
    train.run(parallel.train_batches(epoch, batch_size), means, {"train_loss"});
    model.eval();
    validate.run(parallel.validation_batches(std::max<std::int64_t>(batch_size, 128)), means,
                 {"val_loss", "val_accuracy"});
    trial.report(means.reduce());
  }
}

torch::Tensor as_images(const torch::Tensor& inputs) {
  if (inputs.dim() == 3) return inputs.unsqueeze(1);
  if (inputs.dim() != 4) {
    throw std::runtime_error(c10::str("this model needs images, and the samples have the shape ",
                                      inputs.sizes().slice(1),
                                      "; use the plugin mlp, or reshape them"));
  }
  return inputs.size(3) <= 4 && inputs.size(1) > 4 ? inputs.permute({0, 3, 1, 2}) : inputs;
}

torch::Tensor as_sequences(const torch::Tensor& inputs) {
  if (inputs.dim() == 2) return inputs.unsqueeze(2);
  return (inputs.dim() == 4 ? as_images(inputs).transpose(1, 2) : inputs).flatten(2);
}

torch::Tensor blank_batch(const hpsweep::Dataset& data) {
  return torch::zeros(data.sample_shape).unsqueeze(0);
}
