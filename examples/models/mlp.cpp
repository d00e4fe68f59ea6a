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
    x = x.flatten(1);
    for (const torch::nn::Linear& layer : {layer_1, layer_2}) {
      x = hpsweep::linear(x, layer->weight, layer->bias, hpsweep::Activation::relu);
      if (dropout > 0) x = torch::dropout(x, dropout, is_training());
    }
    return hpsweep::linear(x, layer_3->weight, layer_3->bias);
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
