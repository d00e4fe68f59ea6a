// An LSTM that classifies a sequence by its last output.
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>

#include "classifier.hpp"

namespace {

struct Lstm : Classifier {
  Lstm(const torch::nn::LSTMOptions& options, std::int64_t classes)
      : lstm(register_module("lstm", torch::nn::LSTM(options))),
        output(register_module("output", torch::nn::Linear(options.hidden_size(), classes))) {}

  torch::Tensor forward(torch::Tensor x) override {
    return output(std::get<0>(lstm(as_sequences(x))).select(1, -1));
  }

  torch::nn::LSTM lstm;
  torch::nn::Linear output;
};

}  // namespace

HPSWEEP_USES_DATA;

HPSWEEP_TRIAL(trial) {
  const std::int64_t features = as_sequences(blank_batch(trial.data())).size(2);
  const auto options = torch::nn::LSTMOptions(features, trial.param("hidden", 128))
                           .num_layers(trial.param("layers", 2))
                           .dropout(trial.param("dropout", 0.0))
                           .batch_first(true);
  Lstm model(options, trial.data().classes);
  train_classifier(trial, model);
}
