#include "core/comm/node_memory.hpp"

#include <vector>

#include "core/base/error.hpp"
#include "core/comm/mpi.hpp"

namespace hpsweep {

struct NodeMemory::State {
  MpiComm node{MpiComm::OfNode{}};
  std::vector<std::byte> alone;
};

NodeMemory::NodeMemory() : state_(std::make_unique<State>()) {}

NodeMemory::~NodeMemory() = default;

bool NodeMemory::is_leader() const { return state_->node.rank() == 0; }

std::span<std::byte> NodeMemory::allocate(std::size_t bytes) {
  if (state_->node.size() == 1) {
    state_->alone.resize(bytes);
    return state_->alone;
  }
  const auto lock = lock_mpi();
  mpi::Handle window = 0;
  if (mpi_calls()->allocate_shared(is_leader() ? bytes : 0, state_->node.native(), &window) !=
      mpi::success) {
    fail(
        "cannot share {} MB of data between a node's ranks; make room in /dev/shm, or ask for more "
        "memory",
        bytes / 1'000'000);
  }
  node_window() = window;
  void* start = nullptr;
  check_mpi(mpi_calls()->query_shared(window, &start, &bytes), "mapping the node's data");
  return {static_cast<std::byte*>(start), bytes};
}

}  // namespace hpsweep
