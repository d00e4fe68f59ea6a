// A TEST DOUBLE of NCCL and the CUDA runtime, for LD_PRELOAD. "Device" memory is the host's, and
// ranks meet through files in FAKE_NCCL_DIR, where `calls` lists what was called. It only sums
// four-byte numbers. On the rank FAKE_NCCL_DEAD_RANK a communicator never connects.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <vector>

namespace fs = std::filesystem;

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's name.
  std::string id;
  int size = 0, rank = 0, step = 0;
  std::function<void(const std::vector<std::string>&)> finish;  // Of the step under way.
};

namespace {

thread_local int selected_device = -1;

fs::path folder() { return std::getenv("FAKE_NCCL_DIR"); }

void note(const std::string& call) {
  std::ofstream(folder() / "calls", std::ios::app) << call + "\n";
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
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t) {
  if (op != ncclSum || (type != ncclInt32 && type != ncclFloat32)) return ncclInvalidArgument;
  return start(comm, in, 4 * count, [=](const auto& parts) {
    type == ncclInt32 ? sum<int>(parts, out, count) : sum<float>(parts, out, count);
  });
}

ncclResult_t ncclBroadcast(const void* in, void* out, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t) {
  if (type != ncclUint8) return ncclInvalidArgument;
  return start(comm, in, count,
               [=](const auto& parts) { std::memcpy(out, parts[root].data(), count); });
}

cudaError_t cudaSetDevice(int device) { return selected_device = device, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = selected_device, cudaSuccess; }
cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return *memory = std::malloc(bytes), cudaSuccess;
}
cudaError_t cudaFree(void* memory) { return std::free(memory), cudaSuccess; }
cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind) {
  return std::memcpy(to, from, bytes), cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() {
  return std::getenv("FAKE_CUDA_DEAD") != nullptr ? cudaErrorIllegalAddress : cudaSuccess;
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDeviceGetStreamPriorityRange(int*, int*) { return cudaSuccess; }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t*, unsigned, int) { return cudaSuccess; }
cudaError_t cudaStreamQuery(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
}
