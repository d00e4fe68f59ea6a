// Trains one small network by replayed steps, and its twin eagerly, and reports how they differ. On
// a GPU the graphs are CUDA's; on the CPU they are a test double's. `quirk` makes the step unusual.
#include <ATen/CPUGeneratorImpl.h>
#include <torch/utils.h>

#include "core/torch/replayer.hpp"
#include "tests/doubles/graphs.hpp"

namespace {

namespace optim = torch::optim;
using Tensors = hpsweep::Graphed::Tensors;

struct Learner : torch::nn::Module {
  explicit Learner(hpsweep::Trial& trial) : quirk(trial.param<std::string>("quirk", "none")) {
    const at::Generator twins = at::detail::createCPUGenerator(trial.seed());
    first = register_parameter("first", 0.05 * torch::randn({784, 8}, twins));
    second = register_parameter("second", 0.3 * torch::randn({8, 10}, twins));
    mean = register_buffer("mean", torch::zeros({8}));
    variance = register_buffer("variance", torch::ones({8}));
    to(hpsweep::device(trial));
    const auto name = trial.keyword("optimizer", {"adam", "adamw", "sgd", "plain"});
    const Tensors weights = parameters();
    if (name == "adam") optimizer = std::make_unique<hpsweep::Fused<optim::Adam>>(weights);
    if (name == "adamw") optimizer = std::make_unique<hpsweep::Fused<optim::AdamW>>(weights);
    if (name == "plain") optimizer = std::make_unique<optim::Adam>(weights);
    if (name == "sgd") {
      optimizer =
          std::make_unique<hpsweep::Fused<optim::SGD>>(weights, optim::SGDOptions(1).momentum(0.9));
    }
  }

  Tensors validate(const Tensors& batch) {
    ++calls;
    const torch::Tensor hidden = torch::batch_norm(batch[0].flatten(1).mm(first), {}, {}, mean,
                                                   variance, is_training(), 0.1, 1e-5, false);
    return {torch::cross_entropy_loss(hidden.tanh().mm(second), batch[1])};
  }

  Tensors step(const Tensors& batch) {
    optimizer->zero_grad();
    const Tensors loss = validate(batch);
    loss[0].backward();
    optimizer->step();
    if (quirk == "item") loss[0].item<double>();
    if (quirk == "random") torch::rand({1});
    if (quirk == "rate") options().set_lr(0.99 * options().get_lr());
    return loss;
  }

  // What a user may do between steps.
  void adjust(int steps) {
    options().set_lr(0.01 / (1 + steps / 2 % 7));  // NOLINT(bugprone-integer-division)
    if (quirk == "options" || (quirk == "decay" && steps == 10))
      static_cast<optim::AdamOptions&>(options()).weight_decay(1e-3 * (steps + 1));
    if (quirk == "eval") train(steps % 30 < 15);
  }

  optim::OptimizerOptions& options() { return optimizer->param_groups()[0].options(); }

  std::string quirk;
  torch::Tensor first, second, mean, variance;
  std::unique_ptr<optim::Optimizer> optimizer;
  int calls = 0;
};

double difference(const Tensors& ours, const Tensors& theirs) {
  double largest = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const auto gap = (ours[i] - theirs[i]).abs().max().item<double>();
    if (!(gap <= largest)) largest = std::isnan(gap) ? INFINITY : gap;
  }
  return largest;
}

}  // namespace

HPSWEEP_USES_DATA;

HPSWEEP_TRIAL(trial) {
  using hpsweep::detail::Replayer;
  const auto graphs = [&]() -> std::unique_ptr<hpsweep::cuda::Graphs> {
    if (trial.gpus().empty()) return std::make_unique<RecordedGraphs>();
    return hpsweep::cuda::make_graphs(trial.gpus()[0]);
  };
  Learner model(trial), twin(trial);
  hpsweep::DataParallel parallel(trial, model), twins_parallel(trial, twin);
  Replayer train(
      trial, model, model.optimizer.get(), [&](const Tensors& batch) { return model.step(batch); },
      graphs());
  Replayer validate(
      trial, model, nullptr, [&](const Tensors& batch) { return model.validate(batch); }, graphs());

  const auto batch_size = trial.param<std::int64_t>("batch_size", 16);
  for (const int epoch : trial.epochs(model, *model.optimizer, hpsweep::named("twin", twin),
                                      hpsweep::named("twins_optimizer", *twin.optimizer))) {
    hpsweep::Means means(trial);
    model.calls = 0;
    model.train();
    twin.train();
    Tensors ours, theirs;
    for (int steps = 0; const auto& batch : twins_parallel.train_batches(epoch, batch_size)) {
      // Every fifth batch is short.
      const std::int64_t size = model.quirk == "shapes" && steps % 5 == 4 ? 5 : batch_size;
      const Tensors inputs{batch.inputs.slice(0, 0, size), batch.labels.slice(0, 0, size)};
      twin.adjust(steps);
      theirs.push_back(twin.step(inputs)[0]);
      means.add("twins_train_loss", theirs.back(), batch.count);
      if (model.quirk == "run") continue;
      model.adjust(steps++);
      ours.push_back(train.call(inputs)[0]);
      means.add("train_loss", ours.back(), batch.count);
      ours.push_back(model.first.grad().clone());
      theirs.push_back(twin.first.grad().clone());
    }
    if (model.quirk == "run") {
      model.adjust(0);
      train.run(parallel.train_batches(epoch, batch_size), means, {"train_loss"});
    }
    const int train_calls = std::exchange(model.calls, 0);

    const torch::NoGradGuard no_grad;
    model.eval();
    twin.eval();
    validate.run(parallel.validation_batches(batch_size), means, {"loss"});
    for (const auto& [inputs, labels, count] : parallel.validation_batches(batch_size))
      means.add("twins_loss", twin.validate({inputs, labels})[0], count);
    hpsweep::Metrics metrics = means.reduce();
    metrics.insert(metrics.end(),
                   {{"train_calls", train_calls},
                    {"validation_calls", model.calls},
                    {"difference", std::max({difference(ours, theirs),
                                             difference(model.parameters(), twin.parameters()),
                                             difference(model.buffers(), twin.buffers())})}});
    trial.report(metrics);
  }
}
