// A TEST DOUBLE of NCCL and the CUDA runtime, for LD_PRELOAD. "Device" memory is the host's, and
// ranks meet through files in FAKE_NCCL_DIR, where `calls` lists what was called. It only sums
// four-byte numbers. On the rank FAKE_NCCL_DEAD_RANK a communicator never connects. Work that a
// real GPU might do in the wrong order, for lack of a wait, is listed in `calls` as a `race`.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <vector>

#include "streams.hpp"

namespace fs = std::filesystem;

// NOLINTBEGIN(readability-identifier-naming): CUDA's and NCCL's names.
struct CUstream_st {};
struct CUevent_st {
  Streams::Clock recorded;
};
struct ncclComm {
  std::string id;
  int size = 0, rank = 0, step = 0;
  std::function<void(const std::vector<std::string>&)> finish;  // Of the step under way.
  Streams::Clock last_work;
};
// NOLINTEND(readability-identifier-naming)

namespace {

thread_local int selected_device = -1;

fs::path folder() { return std::getenv("FAKE_NCCL_DIR"); }

void note(const std::string& call) {
  std::ofstream(folder() / "calls", std::ios::app) << call + "\n";
}

struct Gpu {
  std::mutex mutex;
  Streams streams;
  std::deque<CUstream_st> handles;  // None is freed, so no two streams ever have the same.
};

Gpu& gpu() {
  static Gpu* const only = new Gpu;  // Handles are still destroyed while the process exits.
  return *only;
}

Streams::Id id_of(cudaStream_t stream) { return reinterpret_cast<Streams::Id>(stream); }

// Returns the point at which the work is done.
Streams::Clock enqueue(cudaStream_t stream, const Streams::Work& work) {
  const std::lock_guard lock(gpu().mutex);
  for (const std::string& earlier : gpu().streams.enqueue(id_of(stream), work))
    note("race " + earlier + " " + work.name);
  return gpu().streams.record(id_of(stream));
}

fs::path part(const ncclComm& comm, int rank) {
  return folder() / (comm.id + "-" + std::to_string(comm.step) + "-" + std::to_string(rank));
}

ncclResult_t start(ncclComm* comm, const void* data, std::size_t bytes,
                   decltype(ncclComm::finish) finish) {
  if (comm->finish) return ncclInvalidUsage;  // As NCCL has it, while a call is in progress.
  ++comm->step;
  const fs::path path = part(*comm, comm->rank), temporary = path.string() + ".new";
  std::ofstream(temporary).write(static_cast<const char*>(data),
                                 static_cast<std::streamsize>(bytes));
  fs::rename(temporary, path);
  comm->finish = std::move(finish);
  return ncclInProgress;
}

template <class T>
void sum(const std::vector<std::string>& parts, void* out, std::size_t count) {
  std::vector<T> total(count), one(count);
  for (const std::string& bytes : parts) {
    std::memcpy(one.data(), bytes.data(), bytes.size());
    for (std::size_t i = 0; i < count; ++i) total[i] += one[i];
  }
  std::memcpy(out, total.data(), count * sizeof(T));
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int made = 0;
  std::snprintf(id->internal, sizeof id->internal, "id%d.%d", ::getpid(), ++made);
  note(std::string("make ") + id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (config->blocking != 0) return ncclInvalidArgument;
  note(std::string("init ") + id.internal + " " + std::to_string(rank) + " " +
       std::to_string(selected_device));
  *comm = new ncclComm{id.internal, size, rank};
  const char* dead = std::getenv("FAKE_NCCL_DEAD_RANK");
  if (dead != nullptr && dead == std::to_string(rank)) (*comm)->id += "-elsewhere";
  return start(*comm, "", 0, [](const auto&) {});
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  std::vector<std::string> parts;
  for (int rank = 0; comm->finish && rank < comm->size; ++rank) {
    std::ifstream file(part(*comm, rank));
    if (file)
      parts.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  if (std::ssize(parts) == comm->size) {
    comm->finish(parts);
    comm->finish = nullptr;
  }
  *state = comm->finish ? ncclInProgress : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  note("abort " + comm->id + " " + std::to_string(comm->rank));
  const std::lock_guard lock(gpu().mutex);
  gpu().streams.host_waits(comm->last_work);  // Its kernels have ended, one way or another.
  delete comm;
  return ncclSuccess;
}

// A collective of a non-blocking communicator is on its stream only once it is no longer in
// progress.
ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  if (op != ncclSum || (type != ncclInt32 && type != ncclFloat32)) return ncclInvalidArgument;
  return start(comm, in, 4 * count, [=](const auto& parts) {
    comm->last_work = enqueue(stream, {"all-reduce", out, 4 * count, true});
    type == ncclInt32 ? sum<int>(parts, out, count) : sum<float>(parts, out, count);
  });
}

ncclResult_t ncclBroadcast(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  if (type != ncclUint8) return ncclInvalidArgument;
  return start(comm, in, count, [=](const auto& parts) {
    comm->last_work = enqueue(stream, {"broadcast", out, count, comm->rank != root});
    std::memcpy(out, parts[root].data(), count);
  });
}

cudaError_t cudaSetDevice(int device) { return selected_device = device, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = selected_device, cudaSuccess; }
cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return *memory = std::malloc(bytes), cudaSuccess;
}
cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(gpu().mutex);
  gpu().streams.host_waits_for_all();
  return std::free(memory), cudaSuccess;
}
cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
  enqueue(stream, {"memset", memory, bytes, true});
  return std::memset(memory, value, bytes), cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool uploads = kind == cudaMemcpyHostToDevice;
  if (!uploads && kind != cudaMemcpyDeviceToHost) return cudaErrorInvalidMemcpyDirection;
  enqueue(stream, {uploads ? "upload" : "download", uploads ? to : from, bytes, uploads});
  return std::memcpy(to, from, bytes), cudaSuccess;
}
// An upload may return while the data is still on its way.
cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t code = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return code == cudaSuccess && kind == cudaMemcpyDeviceToHost ? cudaStreamSynchronize(nullptr)
                                                               : code;
}
cudaError_t cudaDeviceSynchronize() {
  const std::lock_guard lock(gpu().mutex);
  gpu().streams.host_waits_for_all();
  return std::getenv("FAKE_CUDA_DEAD") != nullptr ? cudaErrorIllegalAddress : cudaSuccess;
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDeviceGetStreamPriorityRange(int*, int*) { return cudaSuccess; }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  if (flags != cudaStreamNonBlocking) return cudaErrorNotSupported;
  const std::lock_guard lock(gpu().mutex);
  return *stream = &gpu().handles.emplace_back(), cudaSuccess;
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const std::lock_guard lock(gpu().mutex);
  return gpu().streams.is_done(id_of(stream)) ? cudaSuccess : cudaErrorNotReady;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(gpu().mutex);
  return gpu().streams.host_waits(gpu().streams.record(id_of(stream))), cudaSuccess;
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const std::lock_guard lock(gpu().mutex);
  return gpu().streams.stream_waits(id_of(stream), event->recorded), cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return *event = new CUevent_st, cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(gpu().mutex);
  return event->recorded = gpu().streams.record(id_of(stream)), cudaSuccess;
}
}
