#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <malloc.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>
#include <torch/utils.h>

#include "core/base/framework.hpp"
#include "core/torch/generators.hpp"
#include "core/torch/tensors.hpp"
#include "hpsweep/torch.hpp"

// LibTorch's state: that of models and optimizers, and the global state around a trial.
namespace hpsweep {
namespace {

namespace optim = torch::optim;

// Calls `visit` with each field of an optimizer's state for one parameter, under its Python name.
template <class State>
void visit_fields(State& state, auto visit) {
  if constexpr (requires { state.step(); }) visit("step", state.step());
  if constexpr (requires { state.exp_avg(); }) {
    visit("exp_avg", state.exp_avg());
    visit("exp_avg_sq", state.exp_avg_sq());
    visit("max_exp_avg_sq", state.max_exp_avg_sq());
  }
  if constexpr (requires { state.momentum_buffer(); })
    visit("momentum_buffer", state.momentum_buffer());
  if constexpr (requires { state.square_avg(); }) {
    visit("square_avg", state.square_avg());
    visit("grad_avg", state.grad_avg());
  }
  if constexpr (requires { state.sum(); }) visit("sum", state.sum());
}

template <class Options, class State>
bool visit_if_options_are(const optim::Optimizer& optimizer, auto& visit) {
  if (!dynamic_cast<const Options*>(&optimizer.defaults())) return false;
  visit(static_cast<State*>(nullptr));
  return true;
}

// Calls `visit` with a null pointer of the type of the optimizer's state.
void with_state_type(const optim::Optimizer& optimizer, auto visit) {
  if (visit_if_options_are<optim::SGDOptions, optim::SGDParamState>(optimizer, visit) ||
      visit_if_options_are<optim::AdamOptions, optim::AdamParamState>(optimizer, visit) ||
      visit_if_options_are<optim::AdamWOptions, optim::AdamWParamState>(optimizer, visit) ||
      visit_if_options_are<optim::RMSpropOptions, optim::RMSpropParamState>(optimizer, visit) ||
      visit_if_options_are<optim::AdagradOptions, optim::AdagradParamState>(optimizer, visit)) {
    return;
  }
  fail(
      "hpsweep can checkpoint SGD, Adam, AdamW, RMSprop and Adagrad; for another optimizer, pass "
      "its tensors with hpsweep::named");
}

// Numbered across the groups, as in Python.
void for_each_parameter(const optim::Optimizer& optimizer, const std::string& key, auto visit) {
  int index = 0;
  for (const auto& group : optimizer.param_groups()) {
    for (const torch::Tensor& parameter : group.params()) {
      visit(fmt::format("{}/state/{}/", key, index++), parameter);
    }
  }
}

std::string group_key(const std::string& key, std::size_t group, const char* name) {
  return fmt::format("{}/param_groups/{}/{}", key, group, name);
}

// For each group, the rate that the trial's parameters gave it, before any decay.
using Rates = std::vector<double>;

void for_each_tensor(const torch::OrderedDict<std::string, torch::Tensor>& tensors,
                     const std::string& key, auto visit) {
  for (const auto& item : tensors) {
    if (item.value().defined()) visit(key + "/" + item.key(), item.value());
  }
}

void save_optimizer(StateWriter& writer, const std::string& key, const optim::Optimizer& optimizer,
                    const Rates& initial) {
  for (std::size_t group = 0; group < optimizer.param_groups().size(); ++group) {
    save_state(writer, group_key(key, group, "lr"),
               optimizer.param_groups()[group].options().get_lr());
    save_state(writer, group_key(key, group, "initial_lr"), initial.at(group));
  }
  with_state_type(optimizer, [&]<class State>(State*) {
    for_each_parameter(optimizer, key,
                       [&](const std::string& prefix, const torch::Tensor& parameter) {
                         const auto entry = optimizer.state().find(parameter.unsafeGetTensorImpl());
                         if (entry == optimizer.state().end()) return;
                         visit_fields(static_cast<State&>(*entry->second),
                                      [&](const char* name, const auto& field) {
                                        if constexpr (requires { field.defined(); }) {
                                          if (!field.defined()) return;
                                        }
                                        save_state(writer, prefix + name, field);
                                      });
                       });
  });
}

void load_optimizer(StateReader& reader, const std::string& key, optim::Optimizer& optimizer,
                    const Rates& initial) {
  for (std::size_t group = 0; group < optimizer.param_groups().size(); ++group) {
    double rate = 0, stored_initial = 0;
    load_state(reader, group_key(key, group, "lr"), rate);
    load_state(reader, group_key(key, group, "initial_lr"), stored_initial);
    // A rate that PBT has mutated wins, and keeps the share to which the old one had decayed.
    if (initial.at(group) != stored_initial)
      rate = initial[group] * (stored_initial == 0 ? 1 : rate / stored_initial);
    optimizer.param_groups()[group].options().set_lr(rate);
  }
  with_state_type(optimizer, [&]<class State>(State*) {
    for_each_parameter(optimizer, key,
                       [&](const std::string& prefix, const torch::Tensor& parameter) {
                         auto state = std::make_unique<State>();
                         bool any = false;
                         visit_fields(*state, [&](const char* name, auto& field) {
                           if (!reader.find(prefix + name)) return;
                           if constexpr (requires { field.defined(); })
                             field = torch::empty_like(parameter.detach());
                           load_state(reader, prefix + name, field);
                           any = true;
                         });
                         if (any)
                           optimizer.state()[parameter.unsafeGetTensorImpl()] = std::move(state);
                       });
  });
}

class Torch final : public Framework {
 public:
  [[nodiscard]] bool has_cuda() const override { return cuda::built_in(); }

  void begin(Trial& trial) override {
    // Left alone, this pool would follow the machine's cores. It can be sized only once.
    [[maybe_unused]] static const bool sized = (at::set_num_interop_threads(1), true);
    // Every step frees and allocates the same tensors, which must not come as new pages each time.
    ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
    ::mallopt(M_TRIM_THRESHOLD, 1 << 30);
    ::mallopt(M_TOP_PAD, 64 << 20);
    if (at::get_num_threads() != trial.threads()) at::set_num_threads(trial.threads());
    // Adam's moments decay into denormals, on which a CPU is many times slower.
    at::globalContext().setFlushDenormal(true);
    c10::GradMode::set_enabled(true);
    on_gpu_ = !trial.gpus().empty();
    if (on_gpu_) cuda::select(trial.gpus()[0]);
    generators_.begin_trial(device(trial), trial.seed());
  }

  void reseed(std::uint64_t seed) override { generators_.reseed(seed); }
  [[nodiscard]] std::string seeded_generators() const override {
    return generators_.seeded_states();
  }
  void restore_generators(const std::string& states, std::uint64_t seed) override {
    generators_.restore(states, seed);
  }

  void save_random_state(StateWriter& writer) override {
    detail::MarkingWriter marking(writer, {{}, StatePiece::Kind::loose});
    save_state(marking, "random/torch", at::detail::getDefaultCPUGenerator().get_state());
  }

  void end() override {
    if (on_gpu_) cuda::release_memory();
  }

  void limit_gpu_memory(const Trial& trial, double fraction) override {
    for (const int ordinal : trial.gpus()) cuda::limit_memory(ordinal, fraction);
  }

 private:
  bool on_gpu_ = false;
  TorchGenerators generators_;
};

}  // namespace

torch::Device device(const Trial& trial) {
  if (trial.gpus().empty()) return torch::kCPU;
  return {torch::kCUDA, static_cast<c10::DeviceIndex>(trial.gpus()[0])};
}

void save_state(StateWriter& writer, const std::string& key, const torch::Tensor& tensor) {
  torch::Tensor host;
  writer.write_piece(key, {{dtype_of(tensor), tensor.sizes().vec()}}, [&] {
    host = tensor.detach().cpu().contiguous();
    return host.const_data_ptr();
  });
}

void load_state(StateReader& reader, const std::string& key, torch::Tensor& tensor) {
  const torch::NoGradGuard no_grad;
  const bool is_on_host = tensor.is_cpu() && tensor.is_contiguous();
  const torch::Tensor host =
      is_on_host ? tensor : torch::empty(tensor.sizes(), tensor.scalar_type());
  reader.read(key, {dtype_of(host), host.sizes().vec()}, host.data_ptr());
  if (!is_on_host) tensor.copy_(host);
}

// Batch normalisation's buffers may follow each rank's own data, and serve any number of ranks.
void save_state(StateWriter& writer, const std::string& key, const torch::nn::Module& model) {
  detail::MarkingWriter marking(writer, {{}, StatePiece::Kind::loose});
  for_each_tensor(model.named_parameters(), key,
                  [&](const auto& path, const auto& tensor) { save_state(writer, path, tensor); });
  for_each_tensor(model.named_buffers(), key,
                  [&](const auto& path, const auto& tensor) { save_state(marking, path, tensor); });
}

void load_state(StateReader& reader, const std::string& key, torch::nn::Module& model) {
  for (const auto& tensors : {model.named_parameters(), model.named_buffers()}) {
    for_each_tensor(tensors, key, [&](const std::string& path, torch::Tensor tensor) {
      load_state(reader, path, tensor);
    });
  }
}

void save_state(StateWriter& writer, const std::string& key, const optim::Optimizer& optimizer) {
  save_optimizer(writer, key, optimizer,
                 Rates(optimizer.param_groups().size(), optimizer.defaults().get_lr()));
}

void load_state(StateReader& reader, const std::string& key, optim::Optimizer& optimizer) {
  load_optimizer(reader, key, optimizer,
                 Rates(optimizer.param_groups().size(), optimizer.defaults().get_lr()));
}

Stateful stateful(Trial& /*trial*/, torch::nn::Module& model) { return named("model", model); }

Stateful stateful(Trial& /*trial*/, optim::Optimizer& optimizer) {
  with_state_type(optimizer, [](auto*) {});  // Refuses an unknown one now, not hours later.
  Rates initial;
  for (const auto& group : optimizer.param_groups()) {
    // A warm-up may have set the rate to 0 already.
    const double rate = group.options().get_lr();
    initial.push_back(rate != 0 ? rate : optimizer.defaults().get_lr());
  }
  const std::string key = "optimizer";
  return {
      key,
      [=, &optimizer](StateWriter& writer) { save_optimizer(writer, key, optimizer, initial); },
      [=, &optimizer](StateReader& reader) { load_optimizer(reader, key, optimizer, initial); }};
}

}  // namespace hpsweep

HPSWEEP_EXPORT hpsweep::Framework* hpsweep_framework() {
  static hpsweep::Torch framework;
  return &framework;
}
