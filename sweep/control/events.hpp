#pragma once

#include "core/base/error.hpp"
#include "sweep/protocol/messages.hpp"
#include "sweep/protocol/ranks.hpp"
#include "sweep/study/search_queue.hpp"

// What goes into the coordinator, and what comes out.
namespace hpsweep {

struct Time {
  // For time-outs. It stands still while the process does, so that a suspended job does not take
  // itself for stalled.
  double awake = 0;
  double wall = 0;  // Unix seconds, for the journal and the deadline.
};

// Left by a rank that a plugin took down, for the next launch.
struct CrashNote {
  TrialId trial = 0;
  int run = 0;
  std::string cause;
  bool killed = false;  // By SIGKILL, which may or may not have been the trial's doing.
};

namespace event {

// The first event.
struct Launch {
  Launched launched;
  Allocated allocation;
  std::vector<Found> findings;
  std::vector<CrashNote> crashes;
  bool retry_failed = false;
};
struct SlotsOffered {
  std::vector<RankLocation> ranks;      // Idle ones too, numbered on from those offered before.
  std::vector<std::vector<int>> slots;  // Their ranks, the trial's rank 0 first.
};
struct Message {
  int rank = 0;
  ToCoordinator message;
};
struct Tick {};  // Many times a second.
struct StopRequested {
  std::optional<TrialId> trial;  // Nothing: the whole sweep.
};
struct AddRequested {
  Added added;
};
// An effect could not be carried out, and the launch cannot go on.
struct Fatal {
  std::string message;
  ExitStatus status = ExitStatus::failed;
};

}  // namespace event

using Event = std::variant<event::Message, event::Tick, event::Launch, event::SlotsOffered,
                           event::StopRequested, event::AddRequested, event::Fatal>;

// Why a launch ends.
struct Closing {
  enum class Kind { done, interrupted, failed };

  Kind kind = Kind::done;
  std::string reason, detail;              // As the journal's Closed has them.
  std::string message;                     // For the user, unless it is done.
  bool ranks_lost = false;                 // MPI cannot be left in good order.
  ExitStatus status = ExitStatus::failed;  // If it has failed.
};

// Something to tell the user.
struct Notice {
  enum class Kind {
    note,
    warning,
    trial_warning,  // It can come for trial after trial, so some may be left out.
    log,            // For the trial's log alone.
    epoch_ended,    // These two have no text: the history has the rest.
    trial_ended
  };

  Kind kind = Kind::note;
  std::string text;
  TrialId trial = -1;
};

// The records must be in the journal before any message is sent or any file is deleted.
struct Effects {
  std::vector<Record> records;
  std::vector<std::pair<int, ToWorker>> to_workers;  // By rank.
  std::vector<std::pair<int, ToMonitor>> to_monitors;
  std::optional<SearchRequest> search;
  std::vector<std::string> files_to_delete;  // Checkpoints that came too late for the journal.
  std::vector<Notice> notices;
  std::vector<Found> findings;  // Warnings about the allocation that training has brought to light.
  std::optional<Closing> exit;
};

// Where the slots' time went in one launch, in seconds summed over them.
struct Usage {
  double available = 0, busy = 0, checkpoints = 0, verdicts = 0;
};

}  // namespace hpsweep
