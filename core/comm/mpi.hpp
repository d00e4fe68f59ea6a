#pragma once

#include <mutex>
#include <optional>
#include <string_view>

#include "core/comm/mpi_calls.hpp"

// For the sources of this folder only.
namespace hpsweep {

// Null in a process that is alone, which has no MPI, and once MPI has ended.
const mpi::Calls*& mpi_calls();

// Held around every MPI call. None of them blocks once trials run, so the threads take turns, and
// MPI_THREAD_SERIALIZED is enough. World::finalize never unlocks it, so a plugin's thread that
// calls MPI afterwards blocks here.
std::unique_lock<std::recursive_mutex> lock_mpi();

void check_mpi(int code, std::string_view doing);

// Construction is collective. A rank with no color, or with no MPI, is a group of its own, on which
// no call is to be made.
class MpiComm {
 public:
  MpiComm(std::optional<int> color, int key);
  struct OfNode {};
  explicit MpiComm(OfNode);
  MpiComm(const MpiComm&) = delete;
  MpiComm& operator=(const MpiComm&) = delete;
  ~MpiComm();

  [[nodiscard]] mpi::Handle native() const { return comm_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  // Leaks the communicator, since freeing one with a collective still pending crashes Open MPI.
  void abandon() { is_owned_ = false; }

 private:
  void take_ownership();

  mpi::Handle comm_ = 0;
  int rank_ = 0, size_ = 1;
  bool is_owned_ = false;
};

// The window of the node's data, if it has one. Freeing it waits for the node's other ranks, so
// World::finalize does that. MPICH aborts in MPI_Finalize if it is left.
std::optional<mpi::Handle>& node_window();

// Whether the request has completed.
bool test(mpi::Handle& request);

}  // namespace hpsweep
