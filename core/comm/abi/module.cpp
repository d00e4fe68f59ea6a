// It is compiled against one ABI's mpi.h and linked to no MPI. The program opens the library first.
#include <mpi.h>

#include <array>
#include <type_traits>

#include "core/comm/mpi_calls.hpp"

namespace hpsweep::mpi {
namespace {

static_assert(MPI_SUCCESS == success && MPI_MAX_ERROR_STRING <= longest_error);

// MPICH's handles are integers, and the others' are pointers.
template <class T>
T as(Handle handle) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(handle);  // NOLINT(performance-no-int-to-ptr)
  } else {
    return static_cast<T>(handle);
  }
}

template <class T>
Handle handle_of(T native) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<Handle>(native);
  } else {
    return static_cast<Handle>(native);
  }
}

// Lends a handle to a call that sets or changes it.
template <class T>
class Lent {
 public:
  explicit Lent(Handle* handle) : handle_(handle), native_(as<T>(*handle)) {}
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;
  ~Lent() { *handle_ = handle_of(native_); }
  operator T*() { return &native_; }

 private:
  Handle* handle_;
  T native_;
};

using Request = Lent<MPI_Request>;

MPI_Datatype type_of(Type type) {
  const std::array<MPI_Datatype, 8> types{MPI_UINT8_T, MPI_INT8_T,   MPI_INT16_T, MPI_INT32_T,
                                          MPI_INT64_T, MPI_UINT64_T, MPI_FLOAT,   MPI_DOUBLE};
  return types[static_cast<int>(type)];
}

MPI_Op op_of(Op op) {
  const std::array<MPI_Op, 4> ops{MPI_SUM, MPI_MIN, MPI_MAX, MPI_BOR};
  return ops[static_cast<int>(op)];
}

int init(bool many_threads, bool* is_serialized) {
  const int wanted = many_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
  int provided = 0;
  if (const int code = MPI_Init_thread(nullptr, nullptr, wanted, &provided)) return code;
  *is_serialized = provided >= MPI_THREAD_SERIALIZED;
  return MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

int error_string(int code, char* text) {
  int length = 0;
  return MPI_Error_string(code, text, &length);
}

int split(int color, int key, Handle* comm) {
  return MPI_Comm_split(MPI_COMM_WORLD, color == no_color ? MPI_UNDEFINED : color, key,
                        Lent<MPI_Comm>(comm));
}

int split_by_node(Handle* comm) {
  return MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                             Lent<MPI_Comm>(comm));
}

int isend(const void* data, int bytes, int to, int tag, Handle comm, Handle* request) {
  return MPI_Isend(data, bytes, MPI_BYTE, to, tag, as<MPI_Comm>(comm), Request(request));
}

int improbe(int tag, Handle comm, bool* found, Arrival* arrival) {
  int flag = 0;
  MPI_Status status;
  const int code = MPI_Improbe(MPI_ANY_SOURCE, tag, as<MPI_Comm>(comm), &flag,
                               Lent<MPI_Message>(&arrival->message), &status);
  *found = code == success && flag != 0;
  if (!*found) return code;
  arrival->source = status.MPI_SOURCE;
  return MPI_Get_count(&status, MPI_BYTE, &arrival->bytes);
}

int imrecv(void* data, Arrival arrival, Handle* request) {
  return MPI_Imrecv(data, arrival.bytes, MPI_BYTE, Lent<MPI_Message>(&arrival.message),
                    Request(request));
}

int test(Handle* request, bool* done) {
  int flag = 0;
  const int code = MPI_Test(Request(request), &flag, MPI_STATUS_IGNORE);
  *done = flag != 0;
  return code;
}

int bcast(void* data, int bytes, Handle comm) {
  return MPI_Bcast(data, bytes, MPI_BYTE, 0, as<MPI_Comm>(comm));
}

int ibcast(void* data, int bytes, int root, Handle comm, Handle* request) {
  return MPI_Ibcast(data, bytes, MPI_BYTE, root, as<MPI_Comm>(comm), Request(request));
}

int iallreduce(void* data, int count, Type type, Op op, Handle comm, Handle* request) {
  return MPI_Iallreduce(MPI_IN_PLACE, data, count, type_of(type), op_of(op), as<MPI_Comm>(comm),
                        Request(request));
}

int igather(const void* own, int bytes, void* all, Handle comm, Handle* request) {
  return MPI_Igather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, 0, as<MPI_Comm>(comm),
                     Request(request));
}

int igatherv(const void* own, int bytes, void* all, const int* sizes, const int* offsets,
             Handle comm, Handle* request) {
  return MPI_Igatherv(own, bytes, MPI_BYTE, all, sizes, offsets, MPI_BYTE, 0, as<MPI_Comm>(comm),
                      Request(request));
}

int iscatter(const void* all, void* own, int bytes, Handle comm, Handle* request) {
  return MPI_Iscatter(all, bytes, MPI_BYTE, own, bytes, MPI_BYTE, 0, as<MPI_Comm>(comm),
                      Request(request));
}

int iscatterv(const void* all, const int* sizes, const int* offsets, void* own, int bytes,
              Handle comm, Handle* request) {
  return MPI_Iscatterv(all, sizes, offsets, MPI_BYTE, own, bytes, MPI_BYTE, 0, as<MPI_Comm>(comm),
                       Request(request));
}

int allocate_shared(std::size_t bytes, Handle comm, Handle* window) {
  void* own = nullptr;
  return MPI_Win_allocate_shared(static_cast<MPI_Aint>(bytes), 1, MPI_INFO_NULL, as<MPI_Comm>(comm),
                                 static_cast<void*>(&own), Lent<MPI_Win>(window));
}

int query_shared(Handle window, void** start, std::size_t* bytes) {
  MPI_Aint size = 0;
  int unit = 0;
  const int code =
      MPI_Win_shared_query(as<MPI_Win>(window), 0, &size, &unit, static_cast<void*>(start));
  *bytes = static_cast<std::size_t>(size);
  return code;
}

}  // namespace

extern "C" const Calls hpsweep_mpi_calls{
    .init = init,
    .finalize = [] { return MPI_Finalize(); },
    .abort = [](int status) { return MPI_Abort(MPI_COMM_WORLD, status); },
    .error_string = error_string,
    .world = [] { return handle_of(MPI_COMM_WORLD); },
    .split = split,
    .split_by_node = split_by_node,
    .rank = [](Handle comm, int* rank) { return MPI_Comm_rank(as<MPI_Comm>(comm), rank); },
    .size = [](Handle comm, int* size) { return MPI_Comm_size(as<MPI_Comm>(comm), size); },
    .free = [](Handle comm) { return MPI_Comm_free(Lent<MPI_Comm>(&comm)); },
    .isend = isend,
    .improbe = improbe,
    .imrecv = imrecv,
    .test = test,
    .bcast = bcast,
    .ibcast = ibcast,
    .iallreduce = iallreduce,
    .igather = igather,
    .igatherv = igatherv,
    .iscatter = iscatter,
    .iscatterv = iscatterv,
    .allocate_shared = allocate_shared,
    .query_shared = query_shared,
    .free_window = [](Handle window) { return MPI_Win_free(Lent<MPI_Win>(&window)); }};

}  // namespace hpsweep::mpi
