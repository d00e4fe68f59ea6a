// ResNet-18. At the default width its keys and shapes are torchvision's.
#include <torch/nn/init.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include "classifier.hpp"

namespace {

namespace nn = torch::nn;

nn::Conv2d convolution(std::int64_t in, std::int64_t out, std::int64_t kernel,
                       std::int64_t stride) {
  nn::Conv2d layer(
      nn::Conv2dOptions(in, out, kernel).stride(stride).padding(kernel / 2).bias(false));
  nn::init::kaiming_normal_(layer->weight, 0, torch::kFanOut, torch::kReLU);
  return layer;
}

struct Block : nn::Module {
  Block(std::int64_t in, std::int64_t out, std::int64_t stride)
      : conv1(register_module("conv1", convolution(in, out, 3, stride))),
        bn1(register_module("bn1", nn::BatchNorm2d(out))),
        conv2(register_module("conv2", convolution(out, out, 3, 1))),
        bn2(register_module("bn2", nn::BatchNorm2d(out))) {
    if (stride == 1) return;
    downsample = register_module(
        "downsample", nn::Sequential(convolution(in, out, 1, stride), nn::BatchNorm2d(out)));
  }

  torch::Tensor forward(const torch::Tensor& x) {
    const torch::Tensor residual = bn2(conv2(bn1(conv1(x)).relu_()));
    return (residual + (downsample ? downsample->forward(x) : x)).relu_();
  }

  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  nn::Sequential downsample{nullptr};
};

struct ResNet18 : Classifier {
  ResNet18(std::int64_t channels, std::int64_t width, std::int64_t classes)
      : conv1(register_module("conv1", convolution(channels, width, 7, 2))),
        bn1(register_module("bn1", nn::BatchNorm2d(width))) {
    for (int stage = 1; stage <= 4; ++stage) {
      const std::int64_t stride = stage == 1 ? 1 : 2, in = std::exchange(width, width * stride);
      layers.push_back(
          register_module("layer" + std::to_string(stage),
                          nn::Sequential(Block(in, width, stride), Block(width, width, 1))));
    }
    fc = register_module("fc", nn::Linear(width, classes));
  }

  torch::Tensor forward(torch::Tensor x) override {
    x = torch::max_pool2d(bn1(conv1(as_images(x))).relu_(), 3, 2, 1);
    for (nn::Sequential& layer : layers) x = layer->forward(x);
    return fc(x.mean({2, 3}));
  }

  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  std::vector<nn::Sequential> layers;
  nn::Linear fc{nullptr};
};

}  // namespace

HPSWEEP_USES_DATA;

HPSWEEP_TRIAL(trial) {
  const hpsweep::Dataset& data = trial.data();
  ResNet18 model(as_images(blank_batch(data)).size(1), trial.param("width", 64), data.classes);
  train_classifier(trial, model);
}
