// A Transformer encoder that classifies a sequence by the mean of its outputs.
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/transformerlayer.h>

#include "classifier.hpp"

namespace {

struct Transformer : Classifier {
  explicit Transformer(hpsweep::Trial& trial) {
    const torch::Tensor blank = as_sequences(blank_batch(trial.data()));
    const std::int64_t width = trial.param("width", 64), heads = trial.param("heads", 4);
    if (heads < 1 || width % heads != 0)
      throw std::runtime_error("params.width must be a multiple of params.heads");
    const auto options = torch::nn::TransformerEncoderLayerOptions(width, heads)
                             .dim_feedforward(4 * width)
                             .dropout(trial.param("dropout", 0.0));

    embedding = register_module("embedding", torch::nn::Linear(blank.size(2), width));
    positions = register_parameter("positions", 0.1 * torch::randn({blank.size(1), 1, width}));
    for (int layer = 1; layer <= trial.param("layers", 2); ++layer) {
      layers.push_back(register_module("layer_" + std::to_string(layer),
                                       torch::nn::TransformerEncoderLayer(options)));
    }
    output = register_module("output", torch::nn::Linear(width, trial.data().classes));
  }

  torch::Tensor forward(torch::Tensor x) override {
    x = embedding(as_sequences(x).transpose(0, 1)) + positions;
    for (auto& layer : layers) x = layer(x);
    return output(x.mean(0));
  }

  torch::nn::Linear embedding{nullptr}, output{nullptr};
  torch::Tensor positions;
  std::vector<torch::nn::TransformerEncoderLayer> layers;
};

}  // namespace

HPSWEEP_USES_DATA;

HPSWEEP_TRIAL(trial) {
  Transformer model(trial);
  train_classifier(trial, model);
}
