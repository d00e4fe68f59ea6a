#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace hpsweep {

// Memory that the ranks of a node share until MPI ends.
class NodeMemory {
 public:
  NodeMemory();  // Collective over the whole job.
  ~NodeMemory();

  // True on one rank of each node.
  [[nodiscard]] bool is_leader() const;

  // Collective over the node. Call it once. Only the leader's `bytes` is used.
  std::span<std::byte> allocate(std::size_t bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hpsweep
