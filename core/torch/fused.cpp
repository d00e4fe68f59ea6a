#include "core/torch/fused.hpp"

#include <ATen/Parallel.h>
#include <torch/utils.h>

#include <cmath>

#include "core/torch/tensors.hpp"

namespace hpsweep {
namespace {

namespace optim = torch::optim;

thread_local FusedSteps* current_steps = nullptr;

// The parameters of a group that have a gradient, with their state.
struct Update {
  std::vector<torch::Tensor> weights, gradients, firsts, seconds;
};

struct AdamFactors {
  float shrink, decay, beta_1, rest_1, beta_2, rest_2, step_size, correction, epsilon;
};

HPSWEEP_VECTORIZED void adam_pass(float* __restrict weights, const float* __restrict gradients,
                                  float* __restrict firsts, float* __restrict seconds,
                                  std::int64_t count, AdamFactors factors) {
  for (std::int64_t i = 0; i < count; ++i) {
    const float gradient = gradients[i] + factors.decay * weights[i];
    firsts[i] = factors.beta_1 * firsts[i] + factors.rest_1 * gradient;
    seconds[i] = factors.beta_2 * seconds[i] + factors.rest_2 * gradient * gradient;
    weights[i] = factors.shrink * weights[i] -
                 factors.step_size * firsts[i] /
                     (std::sqrt(seconds[i]) * factors.correction + factors.epsilon);
  }
}

// `rate` is a number, or a tensor on the device.
template <class Options>
void launch_adam(const Update& update, const Options& options, const auto& rate,
                 const torch::Tensor& steps) {
  const auto [beta_1, beta_2] = options.betas();
  const std::vector counts(update.weights.size(), steps);
  if constexpr (std::same_as<Options, optim::AdamWOptions>) {
    at::_fused_adamw_(update.weights, update.gradients, update.firsts, update.seconds, {}, counts,
                      rate, beta_1, beta_2, options.weight_decay(), options.eps(), false, false);
  } else {
    at::_fused_adam_(update.weights, update.gradients, update.firsts, update.seconds, {}, counts,
                     rate, beta_1, beta_2, options.weight_decay(), options.eps(), false, false);
  }
}

template <class Options>
void update_adam(const Update& update, const Options& options, std::int64_t steps) {
  if (!update.weights[0].is_cpu()) {
    return launch_adam(update, options, options.lr(),
                       torch::full({}, steps, update.weights[0].options()));
  }
  constexpr bool decoupled = std::same_as<Options, optim::AdamWOptions>;
  const auto [beta_1, beta_2] = options.betas();
  const auto narrow = [](auto... values) { return AdamFactors{static_cast<float>(values)...}; };
  const AdamFactors factors =
      narrow(decoupled ? 1 - options.lr() * options.weight_decay() : 1,
             decoupled ? 0 : options.weight_decay(), beta_1, 1 - beta_1, beta_2, 1 - beta_2,
             options.lr() / (1 - std::pow(beta_1, steps)),
             1 / std::sqrt(1 - std::pow(beta_2, steps)), options.eps());
  for (std::size_t i = 0; i < update.weights.size(); ++i) {
    at::parallel_for(0, update.weights[i].numel(), 1 << 16,
                     [&](std::int64_t first, std::int64_t end) {
                       const auto from = [&](const std::vector<torch::Tensor>& tensors) {
                         return tensors[i].data_ptr<float>() + first;
                       };
                       adam_pass(from(update.weights), from(update.gradients), from(update.firsts),
                                 from(update.seconds), end - first, factors);
                     });
    update.weights[i].unsafeGetTensorImpl()->bump_version();
  }
}

void update_sgd(const Update& update, const optim::SGDOptions& options, const auto& rate) {
  at::_fused_sgd_(update.weights, update.gradients, update.firsts, options.weight_decay(),
                  options.momentum(), rate, options.dampening(), options.nesterov(), false, false);
}

bool is_plain(const torch::Tensor& tensor) {
  return tensor.layout() == at::kStrided && tensor.scalar_type() == at::kFloat &&
         tensor.is_contiguous();
}

// Takes the step, unless something is unusual or has no state yet.
template <class Options, class State>
bool try_fused_step(optim::Optimizer& optimizer) {
  std::vector<Update> updates;
  std::vector<State*> states;
  for (const auto& group : optimizer.param_groups()) {
    const auto& options = static_cast<const Options&>(group.options());
    Update& update = updates.emplace_back();
    for (const torch::Tensor& weight : group.params()) {
      if (!weight.grad().defined()) continue;
      if (!is_plain(weight) || !is_plain(weight.grad())) return false;
      if (!update.weights.empty() && weight.device() != update.weights[0].device()) return false;
      update.weights.push_back(weight);
      update.gradients.push_back(weight.grad());
      if constexpr (std::same_as<State, optim::SGDParamState>) {
        if (options.momentum() == 0) continue;
      }
      const auto entry = optimizer.state().find(weight.unsafeGetTensorImpl());
      if (entry == optimizer.state().end()) return false;
      State& state = *states.emplace_back(static_cast<State*>(entry->second.get()));
      if constexpr (std::same_as<State, optim::SGDParamState>) {
        update.firsts.push_back(state.momentum_buffer());
      } else {
        if (options.amsgrad() || state.step() != states[0]->step()) return false;
        update.firsts.push_back(state.exp_avg());
        update.seconds.push_back(state.exp_avg_sq());
      }
    }
  }

  constexpr bool is_sgd = std::same_as<State, optim::SGDParamState>;
  const bool captured =
      current_steps && current_steps->optimizer == &optimizer && current_steps->count.defined();
  const torch::NoGradGuard no_grad;
  if (captured && !is_sgd) current_steps->count.add_(1);
  for (std::size_t i = 0; i < updates.size(); ++i) {
    if (updates[i].weights.empty()) continue;
    const auto& options = static_cast<const Options&>(optimizer.param_groups()[i].options());
    if constexpr (is_sgd) {
      captured ? update_sgd(updates[i], options, current_steps->rates.at(i))
               : update_sgd(updates[i], options, options.lr());
    } else {
      captured ? launch_adam(updates[i], options, current_steps->rates.at(i), current_steps->count)
               : update_adam(updates[i], options, states[0]->step() + 1);
    }
  }
  if constexpr (!is_sgd) {
    for (State* state : states) {
      captured ? current_steps->host_counts.push_back(&state->step()) : void(++state->step());
    }
  }
  return true;
}

bool try_fused_step(optim::Adam& adam) {
  return try_fused_step<optim::AdamOptions, optim::AdamParamState>(adam);
}
bool try_fused_step(optim::AdamW& adam) {
  return try_fused_step<optim::AdamWOptions, optim::AdamWParamState>(adam);
}
bool try_fused_step(optim::SGD& sgd) {
  return try_fused_step<optim::SGDOptions, optim::SGDParamState>(sgd);
}

template <class Options>
std::vector<double> adam_constants(const Options& options) {
  const auto [beta_1, beta_2] = options.betas();
  return {beta_1, beta_2, options.eps(), options.weight_decay(), options.amsgrad() ? 1.0 : 0.0};
}

}  // namespace

FusedSteps::FusedSteps(const optim::Optimizer* expected)
    : optimizer(expected), outer(std::exchange(current_steps, this)) {}

FusedSteps::~FusedSteps() { current_steps = outer; }

std::vector<double> constant_options(const optim::OptimizerOptions& options) {
  if (const auto* adam = dynamic_cast<const optim::AdamOptions*>(&options))
    return adam_constants(*adam);
  if (const auto* adam = dynamic_cast<const optim::AdamWOptions*>(&options))
    return adam_constants(*adam);
  const auto* sgd = dynamic_cast<const optim::SGDOptions*>(&options);
  if (!sgd) return {};
  return {sgd->momentum(), sgd->dampening(), sgd->weight_decay(), sgd->nesterov() ? 1.0 : 0.0};
}

template <class Optimizer>
torch::Tensor Fused<Optimizer>::step(typename Optimizer::LossClosure closure) {
  const bool fused = !closure && try_fused_step(static_cast<Optimizer&>(*this));
  if (FusedSteps* steps = current_steps)
    ++(steps->optimizer != this ? steps->others : fused ? steps->fused : steps->unfused);
  return fused ? torch::Tensor() : Optimizer::step(std::move(closure));
}

template class Fused<optim::Adam>;
template class Fused<optim::AdamW>;
template class Fused<optim::SGD>;

}  // namespace hpsweep
