// A perceptron with two hidden layers.
#include <torch/nn/modules/linear.h>

#include "classifier.hpp"

namespace {

struct Mlp : Classifier {
  Mlp(std::int64_t features, std::int64_t width_1, std::int64_t width_2, std::int64_t classes,
      double drop)
      : layer_1(register_module("layer_1", torch::nn::Linear(features, width_1))),
        layer_2(register_module("layer_2", torch::nn::Linear(width_1, width_2))),
        layer_3(register_module("layer_3", torch::nn::Linear(width_2, classes))),
        dropout(drop) {}

  torch::Tensor forward(torch::Tensor x) override {
    x = torch::dropout(layer_1(x.flatten(1)).relu_(), dropout, is_training());
    x = torch::dropout(layer_2(x).relu_(), dropout, is_training());
    return layer_3(x);
  }

  torch::nn::Linear layer_1, layer_2, layer_3;
  double dropout;
};

}  // namespace

HPSWEEP_USES_DATA;

HPSWEEP_TRIAL(trial) {
  const hpsweep::Dataset& data = trial.data();
  Mlp model(blank_batch(data).numel(), trial.param("layer_1", 128), trial.param("layer_2", 256),
            data.classes, trial.param("dropout", 0.0));
  train_classifier(trial, model);
}
