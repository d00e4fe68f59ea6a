// A plugin that sums and broadcasts over NCCL. It runs on real GPUs, and on the test doubles.
#include <cuda_runtime_api.h>

#include <hpsweep/trial.hpp>

HPSWEEP_TRIAL(trial) {
  void* memory = nullptr;
  if (cudaMalloc(&memory, sizeof(float)) != cudaSuccess) throw std::runtime_error("no GPU memory");
  const std::shared_ptr<void> owner(memory, cudaFree);
  const auto on_gpu = [&](float number, const auto& collective) {
    cudaMemcpy(memory, &number, sizeof number, cudaMemcpyHostToDevice);
    collective(hpsweep::Buffer{memory, 1});
    cudaMemcpy(&number, memory, sizeof number, cudaMemcpyDeviceToHost);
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
}
