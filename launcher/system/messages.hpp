#pragma once

#include <variant>

#include "core/base/fields.hpp"
#include "core/base/step.hpp"
#include "core/comm/world.hpp"
#include "sweep/study/study.hpp"

// What the threads of a job say to each other. Each rank has a worker, which trains, and a monitor.
// Rank 0 also has the coordinator. A slot's first rank is its leader.
namespace hpsweep {

enum Channel { to_coordinator, to_worker, to_monitor, start_up };

// Numbers the trial runs of one launch from 1, so that a late message is known for what it is.
using RunId = std::int64_t;

// To a leader, which passes it on to its peers.
struct StartRun {
  static constexpr std::string_view tag = "order";
  RunId run_id = 0;
  Assignment assignment;
  void fields(auto& visit) { visit(run_id, assignment); }
};

// The answer to a Report or a Conclude.
struct ReportReply {
  static constexpr std::string_view tag = "ruling";
  RunId run_id = 0;
  int epoch = 0;
  Decision decision;
  bool save_next = false;  // The next epoch may be the last that this launch has time for.
  void fields(auto& visit) { visit(run_id, epoch, decision, save_next); }
};

// From a leader to its peers: whether code that saves its own checkpoints should save one.
struct CheckpointRequest {
  static constexpr std::string_view tag = "wish";
  RunId run_id = 0;
  bool save = false;
  void fields(auto& visit) { visit(run_id, save); }
};

using ToWorker = std::variant<ReportReply, StartRun, CheckpointRequest>;

// The coordinator has ended this run, and its ranks are to let go of it.
struct Cancel {
  static constexpr std::string_view tag = "cancel";
  RunId run_id = 0;
  void fields(auto& visit) { visit(run_id); }
};

// The launch is about to end.
struct WindDown {
  static constexpr std::string_view tag = "wind-down";
  void fields(auto& /*visit*/) {}
};

// To the ranks that watch the coordinator.
struct Alive {
  static constexpr std::string_view tag = "alive";
  void fields(auto& /*visit*/) {}
};

// Asks for a Bye. Once all have said it, a second one with `now` set sends them into MPI_Finalize.
struct Leave {
  static constexpr std::string_view tag = "leave";
  bool now = false;
  void fields(auto& visit) { visit(now); }
};

using ToMonitor = std::variant<Cancel, WindDown, Alive, Leave>;

struct Report {
  static constexpr std::string_view tag = "report";
  RunId run_id = 0;
  EpochReport report;
  std::optional<Checkpoint> checkpoint;  // One that the trial's own code saved at this epoch.
  void fields(auto& visit) { visit(run_id, report, checkpoint); }
};

struct Amend {
  static constexpr std::string_view tag = "amend";
  RunId run_id = 0;
  int epoch = 0;
  Metrics metrics;
  void fields(auto& visit) { visit(run_id, epoch, metrics); }
};

struct Conclude {
  static constexpr std::string_view tag = "conclude";
  RunId run_id = 0;
  bool can_checkpoint = false;
  void fields(auto& visit) { visit(run_id, can_checkpoint); }
};

struct Stored {
  static constexpr std::string_view tag = "stored";
  RunId run_id = 0;
  Checkpoint checkpoint;
  double seconds = 0;
  void fields(auto& visit) { visit(run_id, checkpoint, seconds); }
};

enum class Outcome { returned, paused, failed, lost_checkpoint, out_of_space };

// From the rank that knows why a run is over, as soon as it knows.
struct Ending {
  static constexpr std::string_view tag = "ending";
  RunId run_id = 0;
  Outcome outcome = Outcome::returned;
  std::string cause;
  void fields(auto& visit) { visit(run_id, outcome, cause); }
};

// Every rank of the slot has left the run. If `ending` is empty, another message brings it.
struct SlotReleased {
  static constexpr std::string_view tag = "free";
  RunId run_id = 0;
  std::optional<Ending> ending;
  std::optional<std::vector<std::string>> unread;  // Parameters, if the runner can tell.
  double waited_seconds = 0;                       // For verdicts.
  void fields(auto& visit) { visit(run_id, ending, unread, waited_seconds); }
};

// This rank can train no more.
struct Damaged {
  static constexpr std::string_view tag = "damaged";
  std::string cause;
  void fields(auto& visit) { visit(cause); }
};

struct Heartbeat {
  static constexpr std::string_view tag = "pulse";
  RunId run_id = 0;
  double idle_seconds = 0;  // Since the worker's last sign of life.
  std::string doing;
  StepPosition position;
  double starved_share = 0;  // Of the last few seconds, spent waiting for a CPU.
  void fields(auto& visit) { visit(run_id, idle_seconds, doing, position, starved_share); }
};

struct Output {
  static constexpr std::string_view tag = "output";
  TrialId trial = 0;
  std::string text;
  void fields(auto& visit) { visit(trial, text); }
};

// For the console. Each text is shown once.
struct Warning {
  static constexpr std::string_view tag = "warning";
  std::string text;
  void fields(auto& visit) { visit(text); }
};

struct Signalled {
  static constexpr std::string_view tag = "signalled";
  int signal = 0;
  bool again = false;
  void fields(auto& visit) { visit(signal, again); }
};

struct Bye {
  static constexpr std::string_view tag = "bye";
  void fields(auto& /*visit*/) {}
};

using ToCoordinator = std::variant<Report, SlotReleased, Heartbeat, Amend, Conclude, Stored, Ending,
                                   Damaged, Output, Warning, Signalled, Bye>;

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
