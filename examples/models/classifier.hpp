// The training loop of the shipped models: a classifier with cross-entropy, on any number of ranks.
#pragma once

#include <torch/torch.h>

#include <hpsweep/torch.hpp>

inline std::unique_ptr<torch::optim::Optimizer> make_optimizer(
    hpsweep::Trial& trial, const std::vector<torch::Tensor>& weights) {
  namespace optim = torch::optim;
  const auto name = trial.keyword("optimizer", {"adam", "adamw", "sgd"});
  const auto lr = trial.param("lr", 1e-3);
  const auto decay = trial.param("weight_decay", 0.0);
  if (name == "sgd") {
    const auto options =
        optim::SGDOptions(lr).momentum(trial.param("momentum", 0.0)).weight_decay(decay);
    return std::make_unique<optim::SGD>(weights, options);
  }
  if (name == "adamw")
    return std::make_unique<optim::AdamW>(weights, optim::AdamWOptions(lr).weight_decay(decay));
  return std::make_unique<optim::Adam>(weights, optim::AdamOptions(lr).weight_decay(decay));
}

template <class Model>
void train_classifier(hpsweep::Trial& trial, Model& model) {
  using torch::nn::functional::cross_entropy;
  const auto batch_size = trial.param<std::int64_t>("batch_size", 128);
  hpsweep::DataParallel parallel(trial, model);
  const auto optimizer = make_optimizer(trial, model.parameters());

  for (const int epoch : trial.epochs(model, *optimizer)) {
    hpsweep::Means means(trial);
    model.train();
    for (const auto& [inputs, labels, count] : parallel.train_batches(epoch, batch_size)) {
      optimizer->zero_grad();
      const auto loss = cross_entropy(model.forward(inputs), labels);
      loss.backward();
      optimizer->step();
      means.add("train_loss", loss, count);
    }

    model.eval();
    const torch::NoGradGuard no_grad;
    for (const auto& [inputs, labels, count] : parallel.validation_batches(batch_size)) {
      const torch::Tensor scores = model.forward(inputs);
      means.add("val_loss", cross_entropy(scores, labels), count);
      means.add("val_accuracy", scores.argmax(1).eq(labels).to(torch::kDouble).mean(), count);
    }
    trial.report(means.reduce());
  }
}
