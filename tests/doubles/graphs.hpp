// A TEST DOUBLE of CUDA graphs, for tensors on the CPU. As a real capture does, it records
// LibTorch's kernels with their plain numbers as constants, leaves every tensor as it was, and
// refuses item().
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "core/torch/cuda.hpp"

class RecordedGraphs final : public hpsweep::cuda::Graphs {
 public:
  [[nodiscard]] std::uint64_t seed() const override {
    return at::detail::getDefaultCPUGenerator().current_seed();
  }

  void warm_up(const Work& work) override { work(); }

  std::size_t capture(const Work& work) override {
    auto library = MAKE_TORCH_LIBRARY_IMPL(_, Fake);
    library.fallback(torch::CppFunction::makeFromBoxedFunction<&record>());
    const auto undo = c10::make_scope_exit([] {
      for (; !snapshots.empty(); snapshots.pop_back()) {
        const auto& [storage, bytes] = snapshots.back();
        std::ranges::copy(bytes, static_cast<char*>(storage.mutable_data()));
      }
    });
    const c10::impl::IncludeDispatchKeyGuard intercept(key);
    recording = &graphs_.emplace_back();
    work();
    return graphs_.size() - 1;
  }

  void replay(std::size_t graph) override {
    const at::AutoDispatchBelowADInplaceOrView kernels_only;
    for (const Call& call : graphs_.at(graph)) {
      torch::jit::Stack stack = call.arguments;
      call.operation.callBoxed(stack);
      for (std::size_t i = 0; i < stack.size(); ++i) {
        if (!stack[i].isTensor() || !stack[i].toTensor().defined()) continue;
        const at::Tensor &now = stack[i].toTensor(), &captured = call.results[i].toTensor();
        if (!now.is_alias_of(captured)) captured.copy_(now);
      }
    }
  }

  void clear() override { graphs_.clear(); }

 private:
  struct Call {
    c10::OperatorHandle operation;
    torch::jit::Stack arguments, results;
  };

  // One that lies below autograd, and that LibTorch does not use.
  static constexpr c10::DispatchKey key = c10::DispatchKey::Fake;

  static void snapshot(const c10::IValue& value) {
    if (value.isList()) std::ranges::for_each(value.toListRef(), snapshot);
    if (!value.isTensor() || !value.toTensor().defined()) return;
    const c10::Storage& storage = value.toTensor().storage();
    const auto* bytes = static_cast<const char*>(storage.data());
    snapshots.emplace_back(storage, std::vector(bytes, bytes + storage.nbytes()));
  }

  static void record(const c10::OperatorHandle& operation, torch::jit::Stack* stack) {
    TORCH_CHECK(operation.schema().name() != "aten::_local_scalar_dense",
                "called a synchronizing operation");
    const c10::impl::ExcludeDispatchKeyGuard pass_on(key);
    const auto last = [&](std::size_t count) {
      return torch::jit::Stack(stack->end() - static_cast<std::ptrdiff_t>(count), stack->end());
    };
    const torch::jit::Stack arguments = last(operation.schema().arguments().size());
    std::ranges::for_each(arguments, snapshot);
    operation.callBoxed(stack);
    recording->push_back({operation, arguments, last(operation.schema().returns().size())});
  }

  static inline std::vector<Call>* recording = nullptr;
  static inline std::vector<std::pair<c10::Storage, std::vector<char>>> snapshots;
  std::vector<std::vector<Call>> graphs_;
};
