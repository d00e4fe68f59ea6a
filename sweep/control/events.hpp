#pragma once

#include "sweep/control/job_messages.hpp"
#include "sweep/policy/search_queue.hpp"

// What goes into the coordinator, and what comes out.
namespace hpsweep {

struct Time {
  // For time-outs. It stands still while the process does, so that a suspended job does not take
  // itself for stalled.
  double awake = 0;
  double wall = 0;  // Unix seconds, for the journal and the deadline.
};

// Left by a rank that a plugin took down.
struct CrashNote {
  TrialId trial = 0;
  int run = 0;
  std::string cause;
  bool killed = false;  // By SIGKILL, which may or may not have been the trial's doing.
};

namespace event {

// The first event: this job leads from now on. It starts no run.
struct Launch {
  Offer offer;
  std::string version;      // Of hpsweep.
  bool takes_over = false;  // Other jobs, or this one, are at work on the sweep already.
  std::vector<CrashNote> crashes;
  bool was_stopped = false;  // By a request that no job has taken.
};
// From a rank of the leading job.
struct Message {
  int rank = 0;
  ToCoordinator message;
};
// These two are from another job.
struct SlotsOffered {
  Offer offer;
};
struct Relayed {
  std::string job;
  Batch batch;
};
// It may repeat notes that have been seen.
struct Crashed {
  std::vector<CrashNote> notes;
};
// Many times a second.
struct Tick {
  double disk_seconds = 0;  // Of the leader's longest access to the directory since the last tick.
};
struct StopRequested {
  std::optional<TrialId> trial;  // Nothing: the whole sweep.
};
struct AddRequested {
  Added added;
};
// An effect could not be carried out, and this job cannot go on.
struct Fatal {
  std::string message;
  ExitStatus status = ExitStatus::failed;
};

}  // namespace event

using Event =
    std::variant<event::Message, event::Tick, event::Launch, event::SlotsOffered, event::Relayed,
                 event::Crashed, event::StopRequested, event::AddRequested, event::Fatal>;

// The orders for the leading job, and all else that it has to do. The records must be in the
// journal before any message is sent or any file is deleted.
struct Effects : Orders {
  std::vector<Record> records;
  std::map<std::string, Orders> to_jobs;  // By name.
  std::vector<std::string> lost_jobs;     // Their files are to be deleted, which tells them so.
  std::optional<SearchRequest> search;
  std::vector<std::string> files_to_delete;  // Checkpoints that came too late for the journal.
};

}  // namespace hpsweep
