#include "core/torch/replayer.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/utils.h>

#include <bit>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/torch/batches.hpp"
#include "core/torch/fused.hpp"

namespace hpsweep {
namespace detail {
namespace {

using Tensors = Graphed::Tensors;

constexpr int warm_up_steps = 3, most_calls_without_replay = 100;
constexpr std::size_t most_graphs = 8, most_shapes = 1000;

std::int64_t address(const void* pointer) { return reinterpret_cast<std::intptr_t>(pointer); }

Tensors transformed(Tensors tensors, auto change) {
  for (torch::Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = change(tensor);
  }
  return tensors;
}

Tensors copies_of(const Tensors& tensors) {
  return transformed(tensors, [](const torch::Tensor& tensor) { return tensor.clone(); });
}

// The results are detached, since autograd's nodes would tie the next step to this one's stream.
// Autocast's cache is off, since a graph would keep the cached weights for good.
Tensors run_for_graph(const Graphed::Step& body, const Tensors& inputs) {
  const auto restore = c10::make_scope_exit([was = at::autocast::is_autocast_cache_enabled()] {
    at::autocast::set_autocast_cache_enabled(was);
  });
  at::autocast::set_autocast_cache_enabled(false);
  return transformed(body(inputs), [](const torch::Tensor& tensor) { return tensor.detach(); });
}

// An optimizer's very first step makes its state, and is not fused.
std::optional<std::string> optimizer_problem(const FusedSteps& steps, bool is_first) {
  if (steps.others > 0) return "it steps an optimizer that Graphed was not given";
  if (!steps.optimizer) return std::nullopt;
  if (steps.fused + steps.unfused != 1)
    return "it must take exactly one step of its optimizer, which must be an hpsweep::Fused one";
  if (steps.unfused > 0 && !is_first) {
    return "the optimizer fuses only dense float32 weights that all began training together, "
           "without amsgrad or a closure";
  }
  return std::nullopt;
}

void check_scalars(const Tensors& results, const std::vector<std::string>& names) {
  if (results.size() != names.size())
    fail("the step returned {} for {}", count_of(std::ssize(results), "tensor"), join(names));
}

}  // namespace

Replayer::Replayer(Trial& trial, torch::nn::Module& model, torch::optim::Optimizer* optimizer,
                   Step step, std::unique_ptr<cuda::Graphs> graphs)
    : trial_(trial),
      model_(model),
      optimizer_(optimizer),
      step_(std::move(step)),
      modules_(model.modules(/*include_self=*/false)),
      weights_(model.parameters()),
      buffers_(model.buffers()),
      graphs_(std::move(graphs)) {}

void Replayer::disable() {
  graphs_.reset();
  cache_ = {};
}

void Replayer::give_up(std::string_view reason) {
  fmt::print(stderr, "warning: the step runs as it is, and not as a CUDA graph: {}\n", reason);
  disable();
}

// All that a graph holds as a constant, beside the shapes of its inputs.
Replayer::Key Replayer::settings() const {
  // The seed is among them, since a new one makes cuDNN replace the state of an RNN's dropout.
  Key key{static_cast<std::int64_t>(seed_), c10::GradMode::is_enabled(), model_.is_training(),
          at::autocast::is_autocast_enabled(device(trial_).type())};
  for (const auto& module : modules_) key.push_back(module->is_training());
  for (const Tensors* tensors : {&weights_, &buffers_}) {
    for (const torch::Tensor& tensor : *tensors) {
      if (tensor.defined())
        key.insert(key.end(), {address(tensor.const_data_ptr()), tensor.requires_grad()});
    }
  }
  if (!optimizer_) return key;
  for (const auto& group : optimizer_->param_groups()) {
    key.push_back(std::ssize(group.params()));
    for (const double option : constant_options(group.options()))
      key.push_back(std::bit_cast<std::int64_t>(option));
  }
  for (const auto& [weight, state] : optimizer_->state()) key.push_back(address(state.get()));
  return key;
}

std::vector<double> Replayer::rates() const {
  std::vector<double> rates;
  if (!optimizer_) return rates;
  for (const auto& group : optimizer_->param_groups()) rates.push_back(group.options().get_lr());
  return rates;
}

Tensors Replayer::gradients() const {
  if (!optimizer_) return {};
  return transformed(weights_, [](const torch::Tensor& weight) { return weight.grad(); });
}

void Replayer::set_gradients(const Tensors& gradients) {
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (weights_[i].defined()) weights_[i].mutable_grad() = gradients[i];
  }
}

Tensors Replayer::take(const Step& body, const Tensors& inputs, std::int64_t variant) {
  // Each collective is checked against the other ranks' on the host, which a replay would skip.
  if (graphs_ && trial_.world_size() > 1) give_up("the trial has several ranks");
  if (!graphs_) return body(inputs);
  Key shapes{variant};
  for (const torch::Tensor& input : inputs) {
    if (!input.defined() || input.device() != device(trial_) || input.requires_grad() ||
        input.layout() != at::kStrided) {
      give_up("its inputs must be dense tensors on the trial's GPU, that need no gradient");
      return body(inputs);
    }
    shapes.insert(shapes.end(), {static_cast<std::int64_t>(input.scalar_type()), input.dim()});
    shapes.insert(shapes.end(), input.sizes().begin(), input.sizes().end());
    shapes.insert(shapes.end(), input.strides().begin(), input.strides().end());
  }
  if (std::exchange(seed_, graphs_->seed()) != graphs_->seed()) calls_without_replay_ = 0;
  if (Key now = settings(); now != cache_.settings) {
    graphs_->clear();
    cache_ = {.settings = std::move(now)};
  }

  if (const auto known = cache_.graphs.find(shapes); known != cache_.graphs.end())
    return replay(known->second, inputs);
  if (++calls_without_replay_ > most_calls_without_replay) {
    give_up("the shapes of its inputs, or the optimizer's options, keep changing");
    return body(inputs);
  }
  if (cache_.graphs.size() == most_graphs || cache_.warm_ups.size() == most_shapes ||
      ++cache_.warm_ups[shapes] <= warm_up_steps) {
    return warm_up(body, inputs);
  }
  const Graph* graph = capture(body, inputs, shapes);
  return graph ? replay(*graph, inputs) : body(inputs);
}

// A real step, which is watched for what a replay would leave out.
Tensors Replayer::warm_up(const Step& body, const Tensors& inputs) {
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  const torch::Tensor random_state = generator.get_state();
  const std::vector<double> rates_before = rates();
  FusedSteps steps(optimizer_);  // NOLINT(misc-const-correctness): the optimizers write to it.
  Tensors results;
  graphs_->warm_up([&] { results = run_for_graph(body, inputs); });

  const auto is_elsewhere = [&](const torch::Tensor& result) {
    return result.defined() && result.device() != device(trial_);
  };
  if (const auto problem = optimizer_problem(steps, !std::exchange(has_stepped_, true))) {
    give_up(*problem);
  } else if (rates() != rates_before) {
    give_up("it changes the learning rate; do that between steps");
  } else if (!generator.get_state().equal(random_state)) {
    give_up("it draws random numbers on the CPU; draw them on the GPU, or pass them in");
  } else if (std::ranges::any_of(results, is_elsewhere)) {
    give_up("it returns a tensor that is not on the trial's GPU");
  }
  return results;
}

const Replayer::Graph* Replayer::capture(const Step& body, const Tensors& inputs,
                                         const Key& shapes) {
  if (!cache_.count.defined()) {
    const auto options = torch::TensorOptions(device(trial_)).dtype(at::kFloat);
    cache_.count = torch::zeros({}, options);
    cache_.held_rates.resize(rates().size());
    while (cache_.rates.size() < cache_.held_rates.size())
      cache_.rates.push_back(torch::zeros({}, options));
  }
  Graph graph{.inputs = copies_of(inputs)};
  const Tensors earlier_gradients = gradients();
  FusedSteps steps(optimizer_);
  steps.rates = cache_.rates;
  steps.count = cache_.count;
  std::optional<std::string> problem;
  try {
    graph.number = graphs_->capture([&] { graph.outputs = run_for_graph(body, graph.inputs); });
    problem = optimizer_problem(steps, false);
  } catch (const std::exception& error) {
    // A failure that the capture did not cause comes again when the step runs as it is.
    problem =
        first_line(error.what(), 200) + "; a captured step cannot wait for the GPU, as item() does";
  }
  if (problem) {
    set_gradients(earlier_gradients);  // The capture's were never computed.
    give_up(*problem);
    return nullptr;
  }
  graph.gradients = gradients();
  graph.host_counts = std::move(steps.host_counts);
  return &(cache_.graphs[shapes] = std::move(graph));
}

Tensors Replayer::replay(const Graph& graph, const Tensors& inputs) {
  calls_without_replay_ = 0;
  for (std::size_t i = 0; const double rate : rates()) {
    if (std::exchange(cache_.held_rates[i], rate) != rate) cache_.rates[i].fill_(rate);
    ++i;
  }
  if (!graph.host_counts.empty()) {
    // They differ after a step that ran as it is.
    if (cache_.held_count != *graph.host_counts[0]) cache_.count.fill_(*graph.host_counts[0]);
    for (std::int64_t* count : graph.host_counts) cache_.held_count = ++*count;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) graph.inputs[i].copy_(inputs[i]);
  graphs_->replay(graph.number);
  set_gradients(graph.gradients);
  return copies_of(graph.outputs);
}

void Replayer::run(const Batches& batches, Means& means, const std::vector<std::string>& names) {
  if (!graphs_ || trial_.world_size() > 1) {
    for (const auto& [inputs, labels, count] : batches) {
      const Tensors results = call({inputs, labels});
      check_scalars(results, names);
      for (std::size_t i = 0; i < names.size(); ++i) means.add(names[i], results[i], count);
    }
    return;
  }
  while (totals_.size() < names.size())
    totals_.push_back(torch::zeros({}, torch::TensorOptions(device(trial_)).dtype(at::kDouble)));
  for (const torch::Tensor& total : totals_) total.zero_();
  const auto* loader = batches.load_.target<DatasetLoader>();
  if (loader && loader->order.device() != device(trial_)) loader = nullptr;

  Batch batch;
  const Step body = [&](const Tensors& inputs) {
    const Batch whole = loader ? loader->gather(inputs[0]) : Batch{inputs[0], inputs[1]};
    const Tensors results = step_({whole.inputs, whole.labels});
    check_scalars(results, names);
    for (std::size_t i = 0; batch.count > 0 && i < names.size(); ++i)
      totals_[i].add_(results[i].detach().reshape({}), batch.count);
    return Tensors{};
  };
  std::int64_t samples = 0;
  for (std::int64_t step = 0; step < batches.steps_; ++step) {
    if (loader) {
      std::tie(batch.inputs, batch.count) = loader->pick(step);
      take(body, {batch.inputs}, 1 + batch.count);
    } else {
      batch = batches.load_(step);
      take(body, {batch.inputs, batch.labels}, 1 + batch.count);
    }
    samples += batch.count;
  }
  for (std::size_t i = 0; batches.steps_ > 0 && i < names.size(); ++i)
    means.add(names[i], totals_[i] / samples, samples);
}

}  // namespace detail

namespace {

std::unique_ptr<cuda::Graphs> graphs_for(const Trial& trial) {
  return trial.gpus().empty() ? nullptr : cuda::make_graphs(trial.gpus()[0]);
}

}  // namespace

Graphed::Graphed(Trial& trial, torch::nn::Module& model, torch::optim::Optimizer& optimizer,
                 Step step)
    : replayer_(std::make_unique<detail::Replayer>(trial, model, &optimizer, std::move(step),
                                                   graphs_for(trial))) {}

Graphed::Graphed(Trial& trial, torch::nn::Module& model, Step step)
    : replayer_(std::make_unique<detail::Replayer>(trial, model, nullptr, std::move(step),
                                                   graphs_for(trial))) {}

Graphed::~Graphed() = default;

Graphed::Tensors Graphed::operator()(const Tensors& inputs) { return replayer_->call(inputs); }

void Graphed::run(const Batches& batches, Means& means, const std::vector<std::string>& names) {
  replayer_->run(batches, means, names);
}

void Graphed::disable() { replayer_->disable(); }

}  // namespace hpsweep
