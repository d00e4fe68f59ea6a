#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "core/base/step.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// What a RunMachine has its driver do.
namespace action {

struct Return {};  // To the trial's code: the call is over.
struct Unwind {};  // The run is over, and the trial's code must not go on.
struct Wait {};    // For a message or a cancellation.
struct Send {
  ToCoordinator message;
};
struct SendToPeers {  // The trial's other ranks.
  ToWorker message;
};
struct LoadCheckpoint {
  Checkpoint checkpoint;
};
// Then call checkpoint_saved(). Or, `in_background`, copy the state and call checkpoint_copied():
// the write then sends its own CheckpointSaved, or a RunEnded if it fails.
struct WriteCheckpoint {
  int epoch = 0;
  std::string file;
  bool in_background = false;
};
struct AwaitWrite {};  // Until the write in the background has sent its message, or a cancellation.
struct SaveUserCheckpoint {};  // Have the trial's code save one, and call checkpoint_saved().
struct Synchronize {  // Collective. Then call synchronized() with the OR of the ranks' words.
  Step step;
  std::uint64_t word = 0;
};

}  // namespace action

using Action = std::variant<action::Return, action::Unwind, action::Wait, action::Send,
                            action::SendToPeers, action::LoadCheckpoint, action::WriteCheckpoint,
                            action::AwaitWrite, action::SaveUserCheckpoint, action::Synchronize>;

}  // namespace hpsweep
