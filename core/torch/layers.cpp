#include <ATen/autocast_mode.h>
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>
#include <torch/csrc/autograd/custom_function.h>

#include <ATen/EmptyTensor.h>
#include <cmath>

#include "core/torch/tensors.hpp"
#include "hpsweep/torch.hpp"

namespace hpsweep {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

bool is_cpu_array(const torch::Tensor& tensor, std::int64_t dimensions,
                  at::ScalarType type = at::kFloat) {
  return tensor.defined() && tensor.is_cpu() && tensor.layout() == at::kStrided &&
         tensor.scalar_type() == type && tensor.dim() == dimensions && tensor.is_contiguous() &&
         tensor.numel() > 0;
}

// Past the dispatcher.
torch::Tensor new_floats(at::IntArrayRef shape) { return at::detail::empty_cpu(shape, at::kFloat); }

void refuse_second_derivatives() {
  if (at::GradMode::is_enabled())
    fail("hpsweep::linear and cross_entropy have no second derivative; use LibTorch's");
}

HPSWEEP_VECTORIZED void rectify(float* values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) values[i] = values[i] < 0 ? 0 : values[i];
}

HPSWEEP_VECTORIZED void mask(const float* __restrict gradient, const float* __restrict outputs,
                             float* __restrict out, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const float passed = gradient[i];
    out[i] = outputs[i] <= 0 ? 0 : passed;
  }
}

HPSWEEP_VECTORIZED void sum_rows(const float* __restrict rows, float* __restrict sum,
                                 std::int64_t count, std::int64_t width) {
  std::fill_n(sum, width, 0.0F);
  for (std::int64_t row = 0; row < count; ++row) {
    for (std::int64_t i = 0; i < width; ++i) sum[i] += rows[row * width + i];
  }
}

struct FusedLinear : torch::autograd::Function<FusedLinear> {
  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& inputs,
                               const torch::Tensor& weight, const torch::Tensor& bias, bool relu) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const std::int64_t rows = inputs.size(0), width = weight.size(0);
    torch::Tensor outputs = new_floats({rows, width});
    auto* out = outputs.data_ptr<float>();
    const auto* offsets = bias.const_data_ptr<float>();
    for (std::int64_t row = 0; row < rows; ++row) std::copy_n(offsets, width, out + row * width);
    at::cpu::addmm_(outputs, inputs, weight.t());
    if (relu) rectify(out, rows * width);
    context->save_for_backward({inputs, weight, relu ? outputs : torch::Tensor()});
    return outputs;
  }

  static variable_list backward(AutogradContext* context, const variable_list& given) {
    refuse_second_derivatives();
    const variable_list saved = context->get_saved_variables();
    const torch::Tensor &inputs = saved[0], &weight = saved[1], &outputs = saved[2];
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    torch::Tensor gradient = given[0].contiguous();
    if (outputs.defined()) {
      const torch::Tensor whole = std::exchange(gradient, new_floats(outputs.sizes()));
      mask(whole.const_data_ptr<float>(), outputs.const_data_ptr<float>(),
           gradient.data_ptr<float>(), gradient.numel());
    }
    variable_list results(4);
    if (context->needs_input_grad(0)) results[0] = at::cpu::mm(gradient, weight);
    if (context->needs_input_grad(1)) results[1] = at::cpu::mm(gradient.t(), inputs);
    results[2] = new_floats({weight.size(0)});
    sum_rows(gradient.const_data_ptr<float>(), results[2].data_ptr<float>(), gradient.size(0),
             gradient.size(1));
    return results;
  }
};

// The forward pass leaves the gradient behind, since it has the exponentials at hand.
struct FusedCrossEntropy : torch::autograd::Function<FusedCrossEntropy> {
  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& scores,
                               const torch::Tensor& labels) {
    const std::int64_t rows = scores.size(0), classes = scores.size(1);
    const torch::Tensor gradient = new_floats({rows, classes}), loss = new_floats({});
    const auto* in = scores.const_data_ptr<float>();
    const auto* label = labels.const_data_ptr<std::int64_t>();
    auto* out = gradient.data_ptr<float>();
    const float share = 1.0F / static_cast<float>(rows);
    double total = 0;
    for (std::int64_t row = 0; row < rows; ++row, in += classes, out += classes) {
      const float largest = *std::max_element(in, in + classes);
      float sum = 0;
      for (std::int64_t i = 0; i < classes; ++i) sum += out[i] = std::exp(in[i] - largest);
      total += std::log(sum) + (largest - in[label[row]]);
      const float scale = share / sum;
      for (std::int64_t i = 0; i < classes; ++i) out[i] *= scale;
      out[label[row]] -= share;
    }
    *loss.data_ptr<float>() = static_cast<float>(total / static_cast<double>(rows));
    context->save_for_backward({gradient});
    return loss;
  }

  static variable_list backward(AutogradContext* context, const variable_list& given) {
    refuse_second_derivatives();
    const torch::Tensor gradient = context->get_saved_variables()[0];
    const float factor = *given[0].const_data_ptr<float>();
    return {factor == 1 ? gradient : gradient * factor, {}};
  }
};

}  // namespace

torch::Tensor linear(const torch::Tensor& inputs, const torch::Tensor& weight,
                     const torch::Tensor& bias, Activation activation) {
  const bool relu = activation == Activation::relu;
  if (is_cpu_array(inputs, 2) && is_cpu_array(weight, 2) && is_cpu_array(bias, 1) &&
      bias.size(0) == weight.size(0) && !at::autocast::is_autocast_enabled(at::kCPU)) {
    return FusedLinear::apply(inputs, weight, bias, relu);
  }
  const torch::Tensor outputs = torch::linear(inputs, weight, bias);
  return relu ? outputs.relu_() : outputs;
}

torch::Tensor cross_entropy(const torch::Tensor& scores, const torch::Tensor& labels) {
  constexpr std::int64_t most_classes = 32;  // With more, LibTorch's vector exponential wins.
  const bool suits = is_cpu_array(scores, 2) && is_cpu_array(labels, 1, at::kLong) &&
                     labels.size(0) == scores.size(0) && scores.size(1) <= most_classes &&
                     std::all_of(labels.const_data_ptr<std::int64_t>(),
                                 labels.const_data_ptr<std::int64_t>() + labels.numel(),
                                 [classes = scores.size(1)](std::int64_t label) {
                                   return label >= 0 && label < classes;
                                 });
  return suits ? FusedCrossEntropy::apply(scores, labels)
               : torch::cross_entropy_loss(scores, labels);
}

}  // namespace hpsweep
