#include "core/comm/node_memory.hpp"

#include <vector>

#include "core/base/error.hpp"
#include "core/comm/mpi.hpp"

namespace hpsweep {

struct NodeMemory::State {
  MpiComm node{MpiComm::OfNode{}};
  int rank = 0, size = 1;
  std::vector<std::byte> alone;
};

NodeMemory::NodeMemory() : state_(std::make_unique<State>()) {
  const auto lock = lock_mpi();
  MPI_Comm_rank(state_->node.native(), &state_->rank);
  MPI_Comm_size(state_->node.native(), &state_->size);
}

NodeMemory::~NodeMemory() = default;

bool NodeMemory::is_leader() const { return state_->rank == 0; }

std::span<std::byte> NodeMemory::allocate(std::size_t bytes) {
  if (state_->size == 1) {
    state_->alone.resize(bytes);
    return state_->alone;
  }
  const auto lock = lock_mpi();
  std::byte* start = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Aint size = is_leader() ? static_cast<MPI_Aint>(bytes) : 0;
  if (MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, state_->node.native(),
                              static_cast<void*>(&start), &window) != MPI_SUCCESS) {
    fail(
        "cannot share {} MB of data between a node's ranks; make room in /dev/shm, or ask for more "
        "memory",
        bytes / 1'000'000);
  }
  node_window() = window;
  int unit = 0;
  check_mpi(MPI_Win_shared_query(window, 0, &size, &unit, static_cast<void*>(&start)),
            "mapping the node's data");
  return {start, static_cast<std::size_t>(size)};
}

}  // namespace hpsweep
