#pragma once

#include <hpsweep/torch.hpp>

// What the shipped models share: a classifier that trains with cross-entropy, on any number of
// ranks.
struct Classifier : torch::nn::Module {
  virtual torch::Tensor forward(torch::Tensor inputs) = 0;
};

void train_classifier(hpsweep::Trial& trial, Classifier& model);

// [batch, channels, height, width], also from samples with no channels or with their channels last.
torch::Tensor as_images(const torch::Tensor& inputs);
// [batch, steps, features]. An image is a sequence of rows.
torch::Tensor as_sequences(const torch::Tensor& inputs);
// A batch of one, to take sizes from.
torch::Tensor blank_batch(const hpsweep::Dataset& data);
