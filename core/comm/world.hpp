#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/comm/mpi_library.hpp"

namespace hpsweep {

// All the ranks of the job, and messages between them. No call waits for another rank, but for the
// constructor and those marked collective. Any thread may send; each channel has one thread that
// receives.
class World {
 public:
  struct Message {
    int source = 0;
    std::string bytes;
  };
  static constexpr int channels = 6;

  // A process that is alone needs no MPI.
  World();
  // Starts MPI, through the module for its ABI. `one_node` lets it skip the search for a network.
  World(const MpiKind& kind, const fs::path& module, bool one_node);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  // Messages from one rank on one channel arrive in order.
  void send(int destination, int channel, std::string bytes);
  std::optional<Message> receive(int channel);
  // Sleeps for at most this long, and less if this rank sends itself something on the channel.
  void wait_for_message(int channel, double seconds);
  // Moves large sends along. Returns whether any is still under way.
  bool sending();

  // Collective.
  static int value_of_rank_0(int value);
  // Collective. No other thread gets into MPI afterwards.
  void finalize();
  // Ends every rank of the job.
  [[noreturn]] static void abort(int status);

 private:
  struct State;
  std::unique_ptr<State> state_;
  int rank_ = 0, size_ = 1;
};

}  // namespace hpsweep
