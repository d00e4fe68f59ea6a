// A plugin that sums and broadcasts over NCCL. It runs on real GPUs, and on the test doubles.
#include <cuda_runtime_api.h>

#include <hpsweep/trial.hpp>

namespace {

using Stream = std::shared_ptr<CUstream_st>;

Stream make_stream() {
  cudaStream_t stream = nullptr;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess)
    throw std::runtime_error("no stream");
  return {stream, cudaStreamDestroy};
}

// As with LibTorch's allocator, other work on the stream uses the memory as soon as it is let go.
std::shared_ptr<void> upload(float number, const Stream& stream) {
  void* memory = nullptr;
  if (cudaMalloc(&memory, sizeof number) != cudaSuccess) throw std::runtime_error("no GPU memory");
  cudaMemcpyAsync(memory, &number, sizeof number, cudaMemcpyHostToDevice, stream.get());
  return {memory, [stream](void* unused) {
            cudaMemsetAsync(unused, 0, sizeof(float), stream.get());
            cudaFree(unused);
          }};
}

}  // namespace

HPSWEEP_TRIAL(trial) {
  const Stream stream = make_stream();
  // With `wrong_stream`, the collectives wait for another stream than the one that has the data.
  void* named_stream = trial.param("wrong_stream", false) ? nullptr : stream.get();
  const auto on_gpu = [&](float number, const auto& collective) {
    const std::shared_ptr<void> memory = upload(number, stream);
    collective(hpsweep::Buffer{.data = memory.get(), .count = 1, .stream = named_stream});
    cudaMemcpyAsync(&number, memory.get(), sizeof number, cudaMemcpyDeviceToHost, stream.get());
    cudaStreamSynchronize(stream.get());
    return number;
  };

  hpsweep::Communicator& gpus = trial.gpu_communicator();
  for (const int epoch : trial.epochs()) {
    if (trial.param("fault_rank", -1) == trial.rank() && epoch == 2)
      throw std::runtime_error("fault");
    if (trial.param("returning_rank", -1) == trial.rank() && epoch == 2) return;
    const auto mine = static_cast<float>(trial.rank() + 1);
    int device = -1;
    cudaGetDevice(&device);
    trial.report(
        {{"loss", on_gpu(mine, [&](const auto& data) { gpus.all_reduce(data); })},
         {"last",
          on_gpu(mine, [&](const auto& data) { gpus.broadcast(data, trial.world_size() - 1); })},
         {"selected", trial.communicator().all_reduce(device == trial.gpus().at(0) ? 1 : 0)}});
  }

  // The communicator alone keeps this memory, until finish() or the end of the trial.
  const auto start_and_let_go = [&] {
    std::shared_ptr<void> memory = upload(1, stream);
    const hpsweep::Buffer buffer{.data = memory.get(), .count = 1, .stream = stream.get()};
    gpus.start_all_reduce(buffer, hpsweep::Reduction::sum, std::move(memory));
  };
  start_and_let_go();
  gpus.finish(stream.get());
  start_and_let_go();
}
