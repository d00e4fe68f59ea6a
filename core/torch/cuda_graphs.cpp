#include <ATen/cuda/CUDAEvent.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>

#include <map>

#include "core/torch/cuda.hpp"

namespace hpsweep::cuda {
namespace {

using at::cuda::CUDAGraph;
using c10::cuda::CUDAStream;

// cuBLAS keeps a workspace for each stream that it has seen, so streams are used again. Destroying
// a graph may free its stream's workspace, so two steps that are alive never share a stream.
std::vector<CUDAStream>& spare_streams(c10::DeviceIndex device) {
  static std::map<c10::DeviceIndex, std::vector<CUDAStream>> spare;
  return spare[device];
}

CUDAStream take_stream(c10::DeviceIndex device) {
  std::vector<CUDAStream>& spare = spare_streams(device);
  if (spare.empty()) return c10::cuda::getStreamFromPool(false, device);
  const CUDAStream stream = spare.back();
  spare.pop_back();
  return stream;
}

void order_streams(const CUDAStream& first, const CUDAStream& then) {
  at::cuda::CUDAEvent event;
  event.record(first);
  event.block(then);
}

class CudaGraphs final : public Graphs {
 public:
  explicit CudaGraphs(c10::DeviceIndex device) : device_(device), stream_(take_stream(device)) {}
  CudaGraphs(const CudaGraphs&) = delete;
  CudaGraphs& operator=(const CudaGraphs&) = delete;
  ~CudaGraphs() override {
    clear();
    spare_streams(device_).push_back(stream_);
  }

  [[nodiscard]] std::uint64_t seed() const override {
    return at::cuda::detail::getDefaultCUDAGenerator(device_).current_seed();
  }

  void warm_up(const Work& work) override {
    const CUDAStream callers = c10::cuda::getCurrentCUDAStream(device_);
    order_streams(callers, stream_);
    const c10::cuda::CUDAStreamGuard on_stream(stream_);
    work();
    order_streams(stream_, callers);
  }

  std::size_t capture(const Work& work) override {
    const c10::cuda::CUDAStreamGuard on_stream(stream_);
    c10::cuda::device_synchronize();
    release_memory();  // A graph cannot use cached blocks, nor the pools of earlier graphs.
    if (graphs_.empty()) pool_ = at::cuda::graph_pool_handle();
    auto graph = std::make_unique<CUDAGraph>();
    graph->capture_begin(pool_, cudaStreamCaptureModeThreadLocal);
    std::exception_ptr failure;
    try {
      refusing_to_wait(work);
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      graph->capture_end();
    } catch (const c10::Error&) {
      recover(std::move(graph));
      if (!failure) throw;
    }
    if (graph) graphs_.push_back(std::move(graph));
    if (failure) std::rethrow_exception(failure);
    order_streams(stream_, on_stream.original_stream());
    return graphs_.size() - 1;
  }

  void replay(std::size_t graph) override { graphs_[graph]->replay(); }

  void clear() override {
    if (graphs_.empty()) return;
    // A replay may still be using their memory. A dead context is reported by the launcher.
    C10_CUDA_CHECK_WARN(cudaDeviceSynchronize());
    graphs_.clear();
  }

 private:
  // A wait for the GPU then throws, before it can invalidate the capture.
  static void refusing_to_wait(const Work& work) {
    c10::cuda::WarningState& state = c10::cuda::warning_state();
    const auto restore = c10::make_scope_exit(
        [&state, mode = state.get_sync_debug_mode()] { state.set_sync_debug_mode(mode); });
    state.set_sync_debug_mode(c10::cuda::SyncDebugMode::L_ERROR);
    work();
  }

  // After an invalidated capture, LibTorch 2.11 leaves its allocators and its generator capturing.
  void recover(std::unique_ptr<CUDAGraph> invalid) {
    // The allocator of pinned memory still refers to it, so it is never destroyed.
    static auto* const kept = new std::vector<std::unique_ptr<CUDAGraph>>;
    kept->push_back(std::move(invalid));
    static_cast<void>(cudaGetLastError());
    try {
      c10::cuda::CUDACachingAllocator::endAllocateToPool(device_, pool_);
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): later versions have done it.
    }
    c10::cuda::CUDACachingAllocator::releasePool(device_, pool_);
    // Only a capture that ends well resets the generator.
    const at::Tensor scratch = at::empty({1}, at::Device(at::kCUDA, device_));
    CUDAGraph sound;
    sound.capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
    scratch.zero_();
    sound.capture_end();
  }

  c10::DeviceIndex device_;
  CUDAStream stream_;
  c10::cuda::MempoolId_t pool_;
  std::vector<std::unique_ptr<CUDAGraph>> graphs_;
};

}  // namespace

std::unique_ptr<Graphs> make_graphs(int ordinal) {
  return std::make_unique<CudaGraphs>(static_cast<c10::DeviceIndex>(ordinal));
}

}  // namespace hpsweep::cuda
