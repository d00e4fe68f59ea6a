#pragma once

#include <cmath>
#include <string>
#include <variant>

#include "core/base/step.hpp"
#include "sweep/protocol/messages.hpp"

namespace hpsweep {

// What a RunMachine has its driver do.
namespace action {

struct Return {};  // To the trial's code: the call is over.
struct Unwind {};  // The run is over, and the trial's code must not go on.
struct Wait {      // For a message or a cancellation, or until that time.
  enum class For { coordinator, root, peers };
  For what = For::coordinator;
  double until = INFINITY;
};
struct Send {
  ToCoordinator message;
};
struct SendToPeers {  // From the trial's rank 0 to its other ranks.
  ToWorker message;
};
struct SendToRoot {
  PeerNews message;
};
struct Synchronize {  // Collective. The run is over if the ranks are at different steps.
  Step step;
};

struct LoadCheckpoint {
  Checkpoint checkpoint;
};
// Collective: each rank writes its part. Once all parts are on the disk, call checkpoint_saved().
// Or, `in_background`, copy the state and call checkpoint_copied(): the write then sends its own
// CheckpointSaved from rank 0, or a RunEnded from a rank on which it fails.
struct WriteCheckpoint {
  int epoch = 0;
  std::string file;
  bool in_background = false;
};
struct AwaitWrite {};  // Until the write in the background has sent its message, or a cancellation.

struct SaveUserCheckpoint {};  // Have the trial's code save one, and call code_has_saved().
// On rank 0, once all ranks have written theirs: sync the files, and call checkpoint_adopted().
struct AdoptCheckpoint {
  std::string path;
  bool from_several_ranks = false;
};

}  // namespace action

using Action = std::variant<action::Return, action::Unwind, action::Wait, action::Send,
                            action::SendToPeers, action::SendToRoot, action::Synchronize,
                            action::LoadCheckpoint, action::WriteCheckpoint, action::AwaitWrite,
                            action::SaveUserCheckpoint, action::AdoptCheckpoint>;

}  // namespace hpsweep
