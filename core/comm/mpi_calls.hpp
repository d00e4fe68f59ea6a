#pragma once

#include <cstddef>
#include <cstdint>

// The MPI calls that hpsweep makes, in types that are the same for every MPI. One module for each
// of MPI's ABIs fills in this table. Each call returns MPI's error code, and counts are of bytes
// unless the call takes a type.
namespace hpsweep::mpi {

using Handle = std::uintptr_t;  // A communicator, a request, a message or a window.

enum class Type { uint8, int8, int16, int32, int64, uint64, float32, float64 };
enum class Op { sum, min, max, bitwise_or };

constexpr int success = 0;
constexpr int no_color = -1;
constexpr std::size_t longest_error = 1024;

struct Arrival {
  Handle message = 0;
  int source = 0, bytes = 0;
};

struct Calls {
  // Errors are returned from then on. `is_serialized` says whether threads may take turns.
  int (*init)(bool many_threads, bool* is_serialized);
  int (*finalize)();
  int (*abort)(int status);
  int (*error_string)(int code, char* text);

  Handle (*world)();
  int (*split)(int color, int key, Handle* comm);
  int (*split_by_node)(Handle* comm);
  int (*rank)(Handle comm, int* rank);
  int (*size)(Handle comm, int* size);
  int (*free)(Handle comm);

  int (*isend)(const void* data, int bytes, int to, int tag, Handle comm, Handle* request);
  int (*improbe)(int tag, Handle comm, bool* found, Arrival* arrival);
  int (*imrecv)(void* data, Arrival arrival, Handle* request);
  int (*test)(Handle* request, bool* done);

  // The root of a gather or a scatter is rank 0.
  int (*bcast)(void* data, int bytes, Handle comm);
  int (*ibcast)(void* data, int bytes, int root, Handle comm, Handle* request);
  int (*iallreduce)(void* data, int count, Type type, Op op, Handle comm, Handle* request);
  int (*igather)(const void* own, int bytes, void* all, Handle comm, Handle* request);
  int (*igatherv)(const void* own, int bytes, void* all, const int* sizes, const int* offsets,
                  Handle comm, Handle* request);
  int (*iscatter)(const void* all, void* own, int bytes, Handle comm, Handle* request);
  int (*iscatterv)(const void* all, const int* sizes, const int* offsets, void* own, int bytes,
                   Handle comm, Handle* request);

  int (*allocate_shared)(std::size_t bytes, Handle comm, Handle* window);
  int (*query_shared)(Handle window, void** start, std::size_t* bytes);  // Rank 0's part.
  int (*free_window)(Handle window);
};

}  // namespace hpsweep::mpi
