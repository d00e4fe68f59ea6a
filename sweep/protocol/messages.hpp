#pragma once

#include <cmath>
#include <memory>
#include <variant>

#include "core/base/step.hpp"
#include "sweep/history/records.hpp"

// What the threads of a job say to each other. Each rank has a worker, which trains, and a monitor.
// Rank 0 also has the coordinator and the search service. A trial's rank 0 reports for all its
// ranks, and the others are its peers.
namespace hpsweep {

// Numbers the runs of one launch from 1, so that a late message is never taken for another run's.
using RunId = std::int64_t;

// When a run is to save. plan_checkpoints() decides it.
struct CheckpointPlan {
  bool now = false;  // The weights of the epoch that was just reported.
  // The rest is for code that saves by itself, and so must know before it reports.
  bool next_epoch = false;
  double within_seconds = INFINITY;  // After this long, without waiting for the end of the epoch.

  void fields(auto& visit) { visit(now, next_epoch, within_seconds); }
};

// What an earlier run has reported of the sweep's metric.
struct EarlierRow {
  int epoch = 0;
  double value = 0, progress = 0;
  void fields(auto& visit) { visit(epoch, value, progress); }
};

// A trial for a slot to train.
struct Assignment {
  TrialId trial = 0;
  int run = 0;  // 1 at the trial's first start.
  std::uint64_t seed = 0;
  Params params;
  std::optional<Checkpoint> resume_from;
  // Not `proceed` if that checkpoint is of its last epoch: only the code after the loop is left.
  Verdict verdict = Verdict::proceed;
  CheckpointPlan checkpoint;
  TrialId configuration = 0;
  Extent extent;                       // At `resume_from`.
  std::vector<std::string> row_names;  // Of the metrics that the row of `resume_from` has.
  // Without `resume_from`, since the code may continue by itself: the first row and the latest
  // ones.
  std::vector<EarlierRow> earlier;
  int ranks = 1;
  double gpu_share = 1;  // For each of them, as in trial.gpus_per_rank.
  double load = 1;       // As in Started.

  void fields(auto& visit) {
    visit(trial, run, seed, params, resume_from, verdict, checkpoint, configuration, extent,
          row_names, earlier, ranks, gpu_share, load);
  }
};

struct EpochReport {
  int epoch = 0;
  double seconds = 0;
  Metrics metrics;
  bool last = false;
  bool can_checkpoint = false;
  std::optional<Extent> extent;  // As in Reported.
  std::optional<double> steps;   // The study makes these its progress: see Calibrated.
  bool asks_verdict = false;     // An Optuna objective has called should_prune() after it.

  [[nodiscard]] Extent reach() const { return extent.value_or(Extent::counted(epoch)); }
  void fields(auto& visit) {
    visit(epoch, seconds, metrics, last, can_checkpoint, extent, steps, asks_verdict);
  }
};

// To a trial's rank 0, which passes it on to the trial's other ranks.
struct StartRun {
  static constexpr std::string_view tag = "start";
  RunId run_id = 0;
  Assignment assignment;
  int slot = 0;  // Among the job's own.
  void fields(auto& visit) { visit(run_id, assignment, slot); }
};

// The answer to a Report or a Conclude.
struct ReportReply {
  static constexpr std::string_view tag = "reply";
  RunId run_id = 0;
  int epoch = 0;
  Verdict verdict = Verdict::proceed;
  CheckpointPlan checkpoint;
  bool pause_once_saved = false;  // A pause is due, and waits for the code's next checkpoint.
  double next_judged = 0;         // No report of less progress can end the trial by its metrics.
  // For so long the job has time to train, and such a report needs no checkpoint but the
  // interval's.
  double assured_seconds = 0;
  void fields(auto& visit) {
    visit(run_id, epoch, verdict, checkpoint, pause_once_saved, next_judged, assured_seconds);
  }
};

// How many calls of each kind one rank's code has made in this run.
struct CallCounts {
  int rows = 0;
  int saves = 0;          // Checkpoints of the code's own, apart from those that came with a row.
  int iterations = 0;     // Meetings: as the loop of epochs() begins, and after each pass.
  std::int64_t asks = 0;  // For should_checkpoint.
  bool has_returned = false;
  void fields(auto& visit) { visit(rows, saves, iterations, asks, has_returned); }
};

// From a peer to its trial's rank 0, after a call.
struct PeerNews {
  static constexpr std::string_view tag = "peer";
  RunId run_id = 0;
  int rank = 0;  // In the trial.
  CallCounts calls;
  Metrics metrics;  // Of a new row, an addition to the latest, or what the code has returned.
  std::string checkpoint;      // Its path, if the new row or save names one.
  bool is_evaluation = false;  // The addition was measured after the training.
  void fields(auto& visit) { visit(run_id, rank, calls, metrics, checkpoint, is_evaluation); }
};

// From a trial's rank 0 to its peers, once it has the verdict on their latest call.
struct RootNews {
  static constexpr std::string_view tag = "root";
  RunId run_id = 0;
  CallCounts calls;  // With the questions up to its latest row.
  int epoch = 0;
  Verdict verdict = Verdict::proceed;
  CheckpointPlan checkpoint;
  double progress = 0;
  void fields(auto& visit) { visit(run_id, calls, epoch, verdict, checkpoint, progress); }
};

// From a trial's rank 0 to its peers: code that can save after the reply has to save this row.
struct SaveRow {
  static constexpr std::string_view tag = "save-row";
  RunId run_id = 0;
  int row = 0;
  void fields(auto& visit) { visit(run_id, row); }
};

// From a trial's rank 0 to its peers: the answer to should_checkpoint, up to that question.
struct CheckpointRequest {
  static constexpr std::string_view tag = "checkpoint";
  RunId run_id = 0;
  std::int64_t through = 0;
  bool save = false;
  void fields(auto& visit) { visit(run_id, through, save); }
};

using ToWorker =
    std::variant<ReportReply, StartRun, PeerNews, RootNews, SaveRow, CheckpointRequest>;

// The coordinator has ended this run, and its ranks are to leave it.
struct CancelRun {
  static constexpr std::string_view tag = "cancel";
  RunId run_id = 0;
  void fields(auto& visit) { visit(run_id); }
};

// The slot is closed. Its ranks are to stop waiting for each other, since they have other
// slots to serve, and each answers with a RankReturned once it is out of the slot's run.
struct LeaveSlot {
  static constexpr std::string_view tag = "leave-slot";
  int slot = 0;  // As in StartRun.
  void fields(auto& visit) { visit(slot); }
};

// The launch is about to end.
struct WindDown {
  static constexpr std::string_view tag = "wind-down";
  void fields(auto& /*visit*/) {}
};

// The reply to the run's next report is not the one that was foretold.
struct AwaitReplies {
  static constexpr std::string_view tag = "await-replies";
  RunId run_id = 0;
  void fields(auto& visit) { visit(run_id); }
};

// To the ranks that watch the coordinator.
struct KeepAlive {
  static constexpr std::string_view tag = "alive";
  void fields(auto& /*visit*/) {}
};

// Asks for a ShutdownAck. Once all have sent it, a second one with `now` set sends them into
// MPI_Finalize.
struct Shutdown {
  static constexpr std::string_view tag = "shutdown";
  bool now = false;
  void fields(auto& visit) { visit(now); }
};

using ToMonitor = std::variant<CancelRun, LeaveSlot, WindDown, AwaitReplies, KeepAlive, Shutdown>;

struct Report {
  static constexpr std::string_view tag = "report";
  RunId run_id = 0;
  EpochReport report;
  std::optional<Checkpoint> checkpoint;  // One that the trial's own code saved at this epoch.
  bool saves_on_request = false;         // It can still save this epoch after the reply.
  bool awaits_reply = true;
  double waited_seconds = 0;  // For replies, since the run's last report.
  void fields(auto& visit) {
    visit(run_id, report, checkpoint, saves_on_request, awaits_reply, waited_seconds);
  }
};

// More metrics for an epoch that has been reported.
struct Amend {
  static constexpr std::string_view tag = "amend";
  RunId run_id = 0;
  int epoch = 0;
  Metrics metrics;
  bool corrects = false;  // A rank's report has come late, so even the sweep's metric may change.
  void fields(auto& visit) { visit(run_id, epoch, metrics, corrects); }
};

// What the trial's function has returned after its last epoch, if that has the sweep's metric.
struct Result {
  static constexpr std::string_view tag = "result";
  RunId run_id = 0;
  Metrics metrics;
  void fields(auto& visit) { visit(run_id, metrics); }
};

// The names of metrics that come before the trial's first epoch, and have no row yet.
struct EarlyMetrics {
  static constexpr std::string_view tag = "early-metrics";
  RunId run_id = 0;
  std::vector<std::string> names;
  void fields(auto& visit) { visit(run_id, names); }
};

struct Note {
  static constexpr std::string_view tag = "note";
  RunId run_id = 0;
  Params notes;
  void fields(auto& visit) { visit(run_id, notes); }
};

// An Optuna objective has taken a value. It has no answer, so that no trial waits for one.
struct Ask {
  static constexpr std::string_view tag = "ask";
  RunId run_id = 0;
  Asked asked;
  void fields(auto& visit) { visit(run_id, asked); }
};

// These two are from an Optuna objective's study.
struct StoreAttribute {
  static constexpr std::string_view tag = "attribute";
  RunId run_id = 0;
  Attribute attribute;
  void fields(auto& visit) { visit(run_id, attribute); }
};
struct Curtail {
  static constexpr std::string_view tag = "curtail";
  RunId run_id = 0;
  std::string error;
  void fields(auto& visit) { visit(run_id, error); }
};

// The trial has left its loop by itself.
struct Conclude {
  static constexpr std::string_view tag = "conclude";
  RunId run_id = 0;
  bool can_checkpoint = false;
  void fields(auto& visit) { visit(run_id, can_checkpoint); }
};

struct CheckpointSaved {
  static constexpr std::string_view tag = "saved";
  RunId run_id = 0;
  Checkpoint checkpoint;
  double seconds = 0;
  double blocking_seconds = 0;  // Those of them for which training stood still.
  void fields(auto& visit) { visit(run_id, checkpoint, seconds, blocking_seconds); }
};

enum class Outcome {
  returned,
  paused,   // Without on_all_ranks, the trial is to start again, and has not failed.
  skipped,  // The cause is the reason that the code gave.
  failed,
  lost_checkpoint,
  storage_fault,
  pruned,  // An Optuna objective has raised TrialPruned.
  out_of_gpu_memory,
  out_of_space  // The trial's own code has found a disk full, but the sweep's has room.
};

// From the rank that knows why a run is over, as soon as it knows.
struct RunEnded {
  static constexpr std::string_view tag = "ended";
  RunId run_id = 0;
  Outcome outcome = Outcome::returned;
  std::string cause;
  bool on_all_ranks = false;                       // So none has to be cancelled.
  std::optional<std::vector<std::string>> unread;  // Parameters, if the runner can tell.
  std::optional<double> seconds;  // Since its order came, in a job that does not lead.
  void fields(auto& visit) { visit(run_id, outcome, cause, on_all_ranks, unread, seconds); }
};

// Every rank of the slot has left the run. Another rank's RunEnded may still be on its way.
struct SlotReleased {
  static constexpr std::string_view tag = "released";
  RunId run_id = 0;
  double waited_seconds = 0;  // As in Report.
  void fields(auto& visit) { visit(run_id, waited_seconds); }
};

struct RankReturned {
  static constexpr std::string_view tag = "rank-returned";
  void fields(auto& /*visit*/) {}
};

// This rank can train no more. It may come before the RunEnded of the run that broke it, which any
// of the slot's ranks may send.
struct RankBroken {
  static constexpr std::string_view tag = "broken";
  RunId run_id = 0;  // The run that broke it, or 0 if no RunEnded can be expected.
  std::string cause;
  void fields(auto& visit) { visit(run_id, cause); }
};

struct Heartbeat {
  static constexpr std::string_view tag = "heartbeat";
  RunId run_id = 0;
  double idle_seconds = 0;  // Since the worker's last sign of life.
  std::string doing;
  StepPosition position;
  double starved_share = 0;  // Of the last few seconds, spent waiting for a CPU.
  void fields(auto& visit) { visit(run_id, idle_seconds, doing, position, starved_share); }
};

// What a rank has seen of its GPUs since its last such message. It may come after the run's end.
struct GpuSampled {
  static constexpr std::string_view tag = "gpu";
  RunId run_id = 0;
  TrialId trial = 0;
  GpuUse use;
  double total_mb = 0;  // Of the GPU.
  double share = 1;     // That the run was given.
  void fields(auto& visit) { visit(run_id, trial, use, total_mb, share); }
};

struct Output {
  static constexpr std::string_view tag = "output";
  TrialId trial = 0;
  std::string text;
  int slot = 0;  // Among the job's own.
  void fields(auto& visit) { visit(trial, text, slot); }
};

// For the console. Each text is shown once.
struct Warning {
  static constexpr std::string_view tag = "warning";
  std::string text;
  void fields(auto& visit) { visit(text); }
};

// A command has been kept waiting while hpsweep copied its checkpoints.
struct HeldForCopies {
  static constexpr std::string_view tag = "held";
  RunId run_id = 0;
  double seconds = 0;
  void fields(auto& visit) { visit(run_id, seconds); }
};

// From a job's rank 0, once.
struct DiskIsSlow {
  static constexpr std::string_view tag = "slow-disk";
  static constexpr double least_seconds = 0.05;
  double seconds = 0;  // To open a small file, read or write it, and close it.
  void fields(auto& visit) { visit(seconds); }
};

// No further result of the sweep could be trusted, through no fault of one trial. All jobs fail at
// once, and their trials are paused.
struct Halt {
  static constexpr std::string_view tag = "halt";
  std::string cause;
  void fields(auto& visit) { visit(cause); }
};

// Those that end a job. As its time runs out, SLURM sends the first, LSF the second, Flux the
// third.
enum class Signal { sigusr1, sigusr2, sigalrm, sigterm, sigint };

// Whether the job still has minutes. After any other signal, SIGKILL is near.
constexpr bool is_warning(Signal signal) {
  return signal == Signal::sigusr1 || signal == Signal::sigusr2;
}

struct Signalled {
  static constexpr std::string_view tag = "signalled";
  Signal signal = Signal::sigterm;
  bool again = false;
  void fields(auto& visit) { visit(signal, again); }
};

struct ShutdownAck {
  static constexpr std::string_view tag = "shutdown-ack";
  void fields(auto& /*visit*/) {}
};

struct Outlook;

// The search service's answers, in the order asked. There are fewer if the space is used up.
struct Suggested {
  static constexpr std::string_view tag = "suggested";
  std::vector<Params> points;
  bool exhausted = false;
  double seconds = 0;  // For each.
  // It is too large to send, so the leader takes it from the service when this message arrives.
  std::shared_ptr<const Outlook> outlook;
  void fields(auto& visit) { visit(points, exhausted, seconds); }
};

struct SearchFailed {
  static constexpr std::string_view tag = "search-failed";
  std::string cause;
  void fields(auto& visit) { visit(cause); }
};

using ToCoordinator =
    std::variant<Report, RunEnded, SlotReleased, Heartbeat, Amend, Conclude, CheckpointSaved,
                 RankBroken, Output, Warning, Signalled, ShutdownAck, Suggested, SearchFailed,
                 EarlyMetrics, Note, GpuSampled, Ask, Halt, Result, RankReturned, DiskIsSlow,
                 StoreAttribute, Curtail, HeldForCopies>;

}  // namespace hpsweep
