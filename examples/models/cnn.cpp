// Two convolutions, each with pooling, and one hidden layer.
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include "classifier.hpp"

namespace {

struct Cnn : Classifier {
  explicit Cnn(hpsweep::Trial& trial) : dropout(trial.param("dropout", 0.0)) {
    const torch::Tensor blank = as_images(blank_batch(trial.data()));
    const int channels_1 = trial.param("channels_1", 10),
              channels_2 = trial.param("channels_2", 20);
    const int width = trial.param("hidden", 50);
    const auto convolution = [&](std::int64_t in, std::int64_t out) {
      return torch::nn::Conv2d(torch::nn::Conv2dOptions(in, out, trial.param("kernel", 5))
                                   .padding(trial.param("padding", 0)));
    };
    conv_1 = register_module("conv_1", convolution(blank.size(1), channels_1));
    conv_2 = register_module("conv_2", convolution(channels_1, channels_2));
    hidden = register_module("hidden", torch::nn::Linear(features(blank).size(1), width));
    output = register_module("output", torch::nn::Linear(width, trial.data().classes));
  }

  torch::Tensor features(torch::Tensor x) {
    // Pooling is several times faster with the channels last in memory.
    x = x.to(x.options(), false, /*copy=*/true, at::MemoryFormat::ChannelsLast);
    x = torch::max_pool2d(conv_1(x), 2).relu();
    return torch::max_pool2d(conv_2(x), 2).relu().flatten(1);
  }

  torch::Tensor forward(torch::Tensor x) override {
    x = torch::dropout(features(as_images(x)), dropout, is_training());
    return output(torch::dropout(hidden(x).relu_(), dropout, is_training()));
  }

  torch::nn::Conv2d conv_1{nullptr}, conv_2{nullptr};
  torch::nn::Linear hidden{nullptr}, output{nullptr};
  double dropout;
};

}  // namespace

HPSWEEP_USES_DATA;

HPSWEEP_TRIAL(trial) {
  Cnn model(trial);
  train_classifier(trial, model);
}
