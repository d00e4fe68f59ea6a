#pragma once

#include <mpi.h>

#include <mutex>
#include <string_view>

// For the sources of this folder only.
namespace hpsweep {

// Held around every MPI call. None of them blocks once trials run, so the threads take turns, and
// MPI_THREAD_SERIALIZED is enough. World::finalize never unlocks it, so a plugin's thread that
// calls MPI afterwards blocks here.
std::unique_lock<std::recursive_mutex> lock_mpi();

void check_mpi(int code, std::string_view doing);

// Construction is collective. A rank whose color is MPI_UNDEFINED gets a null communicator.
class MpiComm {
 public:
  MpiComm(int color, int key);
  struct OfNode {};
  explicit MpiComm(OfNode);
  MpiComm(const MpiComm&) = delete;
  MpiComm& operator=(const MpiComm&) = delete;
  ~MpiComm();

  [[nodiscard]] MPI_Comm native() const { return comm_; }
  // Leaks the communicator, since freeing one with a collective still pending crashes Open MPI.
  void abandon() { comm_ = MPI_COMM_NULL; }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

// The window of the node's data, if it has one. Freeing it waits for the node's other ranks, so
// World::finalize does that. MPICH aborts in MPI_Finalize if it is left.
MPI_Win& node_window();

// Whether the request has completed.
bool test(MPI_Request& request);

}  // namespace hpsweep
