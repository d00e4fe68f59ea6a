#pragma once

#include "core/base/fields.hpp"
#include "core/comm/world.hpp"
#include "sweep/protocol/messages.hpp"

// The protocol's messages, over MPI.
namespace hpsweep {

enum Channel { to_coordinator, to_worker, to_monitor, start_up, between_scripts, between_writers };

inline void send_to_coordinator(World& world, const ToCoordinator& message) {
  world.send(0, to_coordinator, encode(message));
}
inline void send_to_worker(World& world, int rank, const ToWorker& message) {
  world.send(rank, to_worker, encode(message));
}
inline void send_to_monitor(World& world, int rank, const ToMonitor& message) {
  world.send(rank, to_monitor, encode(message));
}

}  // namespace hpsweep
