#include <cuda_runtime_api.h>
#include <nccl.h>

#include <mutex>
#include <vector>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "core/comm/gpu.hpp"
#include "hpsweep/trial.hpp"

namespace hpsweep {
namespace {

void check(cudaError_t code, std::string_view doing) {
  if (code != cudaSuccess) fail("CUDA failed while {}: {}", doing, cudaGetErrorString(code));
}

void check(ncclResult_t code, std::string_view doing) {
  if (code == ncclSuccess || code == ncclInProgress) return;
  fail("NCCL failed while {}: {}; NCCL_DEBUG=WARN tells more", doing, ncclGetErrorString(code));
}

ncclDataType_t reducible_type(DType dtype) {
  switch (dtype) {
    case DType::uint8: return ncclUint8;
    case DType::int8: return ncclInt8;
    case DType::int32: return ncclInt32;
    case DType::int64: return ncclInt64;
    case DType::float16: return ncclFloat16;
    case DType::bfloat16: return ncclBfloat16;
    case DType::float32: return ncclFloat32;
    case DType::float64: return ncclFloat64;
    default: fail("NCCL cannot reduce {}; convert it to int32 first", name_of(dtype));
  }
}

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              decltype([](Handle handle) { Destroy(handle); })>;

// The communicator is non-blocking, so no thread stays inside NCCL, and under the mutex another
// thread can abort it at any time.
class NcclGpu final : public Gpu {
 public:
  explicit NcclGpu(Setup setup) : setup_(std::move(setup)) {
    select();
    int lowest = 0, highest = 0;
    check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "starting on the GPU");
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest), "making a stream");
    stream_.reset(stream);
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
    event_.reset(event);
  }

  void connect() override {
    select();
    if (setup_.size == 1 || setup_.host->all_reduce(connected() ? 1 : 0, Reduction::min) == 1)
      return;
    abort();
    ncclUniqueId id{};
    if (setup_.rank == 0) check(ncclGetUniqueId(&id), "making its unique id");
    setup_.host->broadcast({&id, sizeof id, DType::uint8}, 0);
    {
      const std::lock_guard lock(mutex_);
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      ncclComm_t comm = nullptr;
      const ncclResult_t code =
          ncclCommInitRankConfig(&comm, setup_.size, id, setup_.rank, &config);
      comm_.reset(comm);
      check(code, "connecting");
    }
    wait_for_last_call("connecting");
    // Peers connect at first use, so only a collective shows that the connection works.
    test_connection();
  }

  void broadcast(const Buffer& buffer, int root) override {
    if (root < 0 || root >= setup_.size)
      fail("a broadcast names rank {} of a trial of {}", root, setup_.size);
    enqueue({Step::Kind::broadcast, buffer.count, buffer.dtype, root, true}, buffer, [&] {
      return ncclBroadcast(buffer.data, buffer.data, buffer.count * size_of(buffer.dtype),
                           ncclUint8, root, comm_.get(), stream_.get());
    });
    finish(buffer.stream);
  }

  void start_all_reduce(const Buffer& buffer, Reduction reduction,
                        std::shared_ptr<void> owner) override {
    const ncclDataType_t type = reducible_type(buffer.dtype);
    const ncclRedOp_t op = reduction == Reduction::sum   ? ncclSum
                           : reduction == Reduction::min ? ncclMin
                                                         : ncclMax;
    owners_.push_back(std::move(owner));
    enqueue({Step::Kind::all_reduce, buffer.count, buffer.dtype, static_cast<int>(reduction), true},
            buffer, [&] {
              return ncclAllReduce(buffer.data, buffer.data, buffer.count, type, op, comm_.get(),
                                   stream_.get());
            });
  }

  void finish(void* stream) override {
    order(stream_.get(), static_cast<cudaStream_t>(stream));
    owners_.clear();  // Whatever reuses their memory on that stream now comes later.
  }

  void end_trial(bool failed) override {
    if (failed) {
      abort();
    } else {
      drain();
    }
    owners_.clear();
  }

  void abort() override {
    const std::lock_guard lock(mutex_);
    // NCCL ends an abort by setting the thread's device, which would make a context on GPU 0.
    if (comm_) cudaSetDevice(setup_.ordinal);
    comm_.reset();
  }

  std::optional<std::string> network_error() override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !comm_) return std::nullopt;
    const ncclResult_t code = progress();
    if (code == ncclSuccess || code == ncclInProgress) return std::nullopt;
    return fmt::format("NCCL failed: {}; NCCL_DEBUG=WARN tells more", ncclGetErrorString(code));
  }

  std::optional<std::string> damage() override {
    cudaGetLastError();  // Clears an error that can be cleared, such as a lack of memory.
    const cudaError_t code = cudaDeviceSynchronize();
    if (code == cudaSuccess) return std::nullopt;
    return fmt::format("its CUDA context is dead ({})", cudaGetErrorString(code));
  }

 private:
  void select() const { check(cudaSetDevice(setup_.ordinal), "selecting the GPU"); }

  bool connected() {
    const std::lock_guard lock(mutex_);
    return comm_ != nullptr;
  }

  ncclResult_t progress() {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t code = ncclCommGetAsyncError(comm_.get(), &state);
    return code == ncclSuccess ? state : code;
  }

  void order(cudaStream_t first, cudaStream_t then) {
    check(cudaEventRecord(event_.get(), first), "ordering two streams");
    check(cudaStreamWaitEvent(then, event_.get(), 0), "ordering two streams");
  }

  template <class Call>
  void enqueue(const Step& step, const Buffer& buffer, Call call) {
    setup_.agree(step);
    if (setup_.size == 1) return;
    order(static_cast<cudaStream_t>(buffer.stream), stream_.get());
    {
      const std::lock_guard lock(mutex_);
      if (!comm_) throw TrialOver();
      check(call(), "starting a collective");
    }
    wait_for_last_call("starting a collective");
  }

  template <class Done>
  void poll(std::string_view doing, Done done) {
    for (const Backoff backoff;; backoff.pause()) {
      const std::lock_guard lock(mutex_);
      if (!comm_) throw TrialOver();
      const ncclResult_t state = progress();
      check(state, doing);
      if (state == ncclSuccess && done()) return;
      if (backoff.waited() > setup_.timeout_seconds) {
        fail("NCCL got no answer for {} while {}", duration_text(setup_.timeout_seconds), doing);
      }
    }
  }

  // Waits until the last NCCL call has queued its work on the stream.
  void wait_for_last_call(std::string_view doing) {
    poll(doing, [] { return true; });
  }

  void drain() {
    if (!connected()) return;
    poll("finishing a collective", [&] {
      const cudaError_t code = cudaStreamQuery(stream_.get());
      if (code != cudaErrorNotReady) check(code, "finishing a collective");
      return code == cudaSuccess;
    });
  }

  void test_connection() {
    if (!scratch_) {
      void* memory = nullptr;
      check(cudaMalloc(&memory, sizeof(int)), "allocating");
      scratch_.reset(memory);
    }
    int count = 1;
    check(cudaMemcpy(scratch_.get(), &count, sizeof count, cudaMemcpyHostToDevice), "copying");
    start_all_reduce({scratch_.get(), 1, DType::int32}, Reduction::sum, nullptr);
    drain();
    check(cudaMemcpy(&count, scratch_.get(), sizeof count, cudaMemcpyDeviceToHost), "copying");
    if (count != setup_.size) fail("NCCL counted {} ranks where there are {}", count, setup_.size);
  }

  Setup setup_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
  Owned<void*, cudaFree> scratch_;
  std::vector<std::shared_ptr<void>> owners_;
  std::mutex mutex_;
  Owned<ncclComm_t, ncclCommAbort> comm_;  // Unlike destroying, aborting waits for no other rank.
};

}  // namespace
}  // namespace hpsweep

HPSWEEP_EXPORT hpsweep::Gpu* hpsweep_open_gpu(const hpsweep::Gpu::Setup& setup) {
  return new hpsweep::NcclGpu(setup);
}
