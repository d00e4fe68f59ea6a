#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "hpsweep/value.hpp"
#include "sweep/config/code_version.hpp"
#include "sweep/history/departure.hpp"
#include "sweep/history/gpu_use.hpp"

// What the journal holds: events, and the decisions they led to. Times are Unix seconds.
// Tags, fields and enum numbers are stored (README.md here): never change one. A new
// format may append fields, which Migration then supplies for the older formats.
namespace hpsweep {

using TrialId = std::int32_t;

enum class Verdict { proceed = 0, pause = 1, stop = 2, complete = 3 };
enum class TrialState { running = 0, paused = 1, completed = 2, stopped = 3, failed = 4 };

inline bool ends_trial(Verdict verdict) {
  return verdict == Verdict::stop || verdict == Verdict::complete;
}

struct Checkpoint {
  int epoch = 0;
  std::string file;  // Its name inside checkpoints/, or a path under trials/.
  std::uint64_t bytes = 0;
  std::uint32_t crc = 0;          // Of the file, or of the manifest of a trial's own checkpoint.
  int ranks = 0;                  // Of the run that saved it, or 0 if that is unknown.
  bool needs_same_ranks = false;  // It holds state that belongs to one rank.
  // These follow from the order of the records, so they are not stored.
  bool borrowed = false;      // From a PBT donor.
  bool follows_copy = false;  // It is newer than any PBT copy at the same epoch.
  bool outdated = false;      // The trial has since trained that epoch again.
  TrialId ancestor = 0;       // The trial that began to train these weights.

  // Whether the trial's own code saved it, under its directory, and not hpsweep.
  [[nodiscard]] bool is_users() const { return file.find('/') != file.npos; }
  // Whether that code may read it again. It says that it will not by a name that begins with
  // "hpsweep-", as the callbacks for Lightning and Hugging Face do.
  [[nodiscard]] bool may_be_reread() const {
    return is_users() &&
           !std::string_view(file).substr(file.rfind('/') + 1).starts_with("hpsweep-");
  }

  // Whether a run on that many ranks can resume from it.
  [[nodiscard]] bool fits(int run_ranks) const { return !needs_same_ranks || ranks == run_ranks; }

  void fields(auto& visit) { visit(epoch, file, bytes, crc, ranks, needs_same_ranks); }
  bool operator==(const Checkpoint& other) const {
    return std::tie(epoch, file, bytes, crc) ==
           std::tie(other.epoch, other.file, other.bytes, other.crc);
  }
};

// Of a checkpoint that hpsweep writes.
inline std::string checkpoint_name(TrialId trial, int epoch, int run) {
  return "trial" + std::to_string(trial) + "-epoch" + std::to_string(epoch) +
         (run > 1 ? "-run" + std::to_string(run) : "") + ".h5";
}

// A job began or resumed the sweep, and no other was there. Trials that were running are now
// paused.
struct Launched {
  static constexpr std::string_view tag = "launched";
  double time = 0;
  std::string version, host, job;
  int ranks = 0, slots = 0;
  std::string config;
  void fields(auto& visit) { visit(time, version, host, job, ranks, slots, config); }
};

// A job's resources. Format 1 wrote it as a record of its own, which describes the latest launch.
struct Allocated {
  static constexpr std::string_view tag = "allocated";
  std::vector<std::string> nodes;
  int cores = 0, gpus = 0;
  std::optional<double> deadline;
  void fields(auto& visit) { visit(nodes, cores, gpus, deadline); }
};

// A job has added its slots. After Launched it is the job that launched.
struct Joined {
  static constexpr std::string_view tag = "joined";
  double time = 0;
  std::string name;  // Drawn at random, and never used by another job.
  std::string host;
  std::string job, array, task;  // SLURM's numbers, if it has them.
  int ranks = 0, first_slot = 0, slots = 0;
  Allocated allocation;
  std::vector<int> sizes;      // The numbers of ranks that its slots have, each once.
  double startup_seconds = 0;  // For which it has had its allocation already.
  // Slots of different sizes overlap. This many of the smallest would take up all working ranks.
  double capacity = 1.0 * slots;
  void fields(auto& visit) {
    visit(time, name, host, job, array, task, ranks, first_slot, slots, allocation, sizes,
          startup_seconds, capacity);
  }
};

// This job has taken over the lead, and the other jobs' trials go on. Times are now by its clock.
struct Led {
  static constexpr std::string_view tag = "led";
  double time = 0;
  std::string name;
  void fields(auto& visit) { visit(time, name); }
};

// A job has gone, and others remain. Trials that were running in it are now paused.
struct Left {
  static constexpr std::string_view tag = "left";
  double time = 0;
  std::string name;
  JobEnd state = JobEnd::done;
  Interruption reason = Interruption::none;
  std::string detail;  // As in Closed.
  void fields(auto& visit) { visit(time, name, state, reason, detail); }
};

// A job has told a new leader that it still has the trial's latest run, which began `seconds` ago.
struct Adopted {
  static constexpr std::string_view tag = "adopted";
  TrialId trial = 0;
  double time = 0;
  int slot = 0;
  double seconds = 0;
  void fields(auto& visit) { visit(trial, time, slot, seconds); }
};

// The trial is to stop at its next report. Without a trial, the jobs that are there are to
// leave, and their arrays are not to go on: because of `error`, or else because the user has asked.
struct Stopping {
  static constexpr std::string_view tag = "stopping";
  std::optional<TrialId> trial;
  std::string error;
  void fields(auto& visit) { visit(trial, error); }
};

// A warning about the allocation of a job of the latest launch.
struct Found {
  static constexpr std::string_view tag = "found";
  std::string code, message, remedy;
  void fields(auto& visit) { visit(code, message, remedy); }
};

struct Created {
  static constexpr std::string_view tag = "created";
  TrialId trial = 0;
  Params params;
  void fields(auto& visit) { visit(trial, params); }
};

// Takes the place of Created when sweep.repeats is set. Both numbers start at 0.
struct Repeated {
  static constexpr std::string_view tag = "repeated";
  TrialId trial = 0, configuration = 0;
  int repeat = 0;
  Params params;
  void fields(auto& visit) { visit(trial, configuration, repeat, params); }
};

struct Started {
  static constexpr std::string_view tag = "started";
  TrialId trial = 0;
  double time = 0;
  int slot = 0;
  int ranks = 1;
  double load = 1;  // How much of its job's capacity it takes.
  void fields(auto& visit) { visit(trial, time, slot, ranks, load); }
};

// The trial has run out of memory on a shared GPU. From now on each of its ranks gets this share.
struct Enlarged {
  static constexpr std::string_view tag = "enlarged";
  TrialId trial = 0;
  double gpu_share = 1;
  void fields(auto& visit) { visit(trial, gpu_share); }
};

// How far a trial has trained at a report.
struct Extent {
  double trained = 0;   // The epochs of its loop or its framework, which sweep.epochs limits.
  double progress = 0;  // In the unit of sweep.progress.

  // Where nothing else measures the training, each report counts for one epoch.
  static Extent counted(int epoch) { return {1.0 * epoch, 1.0 * epoch}; }
  void fields(auto& visit) { visit(trained, progress); }
  bool operator==(const Extent&) const = default;
};

// Replaces the trial's rows from this epoch on.
struct Reported {
  static constexpr std::string_view tag = "reported";
  TrialId trial = 0;
  double time = 0;
  int epoch = 0;
  double seconds = 0;
  Verdict verdict = Verdict::proceed;
  Metrics metrics;
  std::optional<Extent> extent;  // Nothing if it is Extent::counted().
  void fields(auto& visit) { visit(trial, time, epoch, seconds, verdict, metrics, extent); }
};

// What the trial's function has returned after its last epoch. It has the sweep's metric.
struct Returned {
  static constexpr std::string_view tag = "returned";
  TrialId trial = 0;
  Metrics metrics;
  void fields(auto& visit) { visit(trial, metrics); }
};

// Trials whose length is given in steps are compared at equal steps. This many make one epoch.
struct Calibrated {
  static constexpr std::string_view tag = "calibrated";
  double steps = 0;
  void fields(auto& visit) { visit(steps); }
};

// The jobs are still there. So one that is killed in a long epoch is charged to sweep.budget.
struct Ticked {
  static constexpr std::string_view tag = "ticked";
  double time = 0;
  void fields(auto& visit) { visit(time); }
};

// More metrics for the row of an epoch.
struct Amended {
  static constexpr std::string_view tag = "amended";
  TrialId trial = 0;
  int epoch = 0;
  Metrics metrics;
  void fields(auto& visit) { visit(trial, epoch, metrics); }
};

// The trial is to end at this epoch, though its report said to go on.
struct Concluded {
  static constexpr std::string_view tag = "concluded";
  TrialId trial = 0;
  int epoch = 0;
  Verdict verdict = Verdict::complete;
  void fields(auto& visit) { visit(trial, epoch, verdict); }
};

struct Saved {
  static constexpr std::string_view tag = "saved";
  TrialId trial = 0;
  Checkpoint checkpoint;
  void fields(auto& visit) { visit(trial, checkpoint); }
};

// The file may be deleted once this record is on the disk.
struct Released {
  static constexpr std::string_view tag = "released";
  TrialId trial = 0;
  std::string file;
  std::uint32_t crc = 0;  // As in Checkpoint, or 0 if it is unknown.
  void fields(auto& visit) { visit(trial, file, crc); }
};

// As Released, but another trial still needs the file.
struct Dropped {
  static constexpr std::string_view tag = "dropped";
  TrialId trial = 0;
  std::string file;
  void fields(auto& visit) { visit(trial, file); }
};

// From its latest epoch on, the trial has these parameters, and goes on from the donor's latest
// checkpoint. In a replay it is its own donor.
struct Copied {
  static constexpr std::string_view tag = "copied";
  TrialId trial = 0, donor = 0;
  Params params;
  void fields(auto& visit) { visit(trial, donor, params); }
};

// The scheduler has lifted the pause that it imposed.
struct Promoted {
  static constexpr std::string_view tag = "promoted";
  TrialId trial = 0;
  void fields(auto& visit) { visit(trial); }
};

// A trial that is paused with an error has failed, and will be retried.
struct Ended {
  static constexpr std::string_view tag = "ended";
  // How the error begins if the trial's code returned without the metric. It is stored, like a tag.
  static constexpr std::string_view missing_metric = "it never reported the metric";
  TrialId trial = 0;
  double time = 0;
  TrialState state = TrialState::completed;
  std::string error;
  void fields(auto& visit) { visit(trial, time, state, error); }
};

// A failed trial is to run again.
struct Reopened {
  static constexpr std::string_view tag = "reopened";
  TrialId trial = 0;
  void fields(auto& visit) { visit(trial); }
};

// The trial's latest run ended when SIGKILL took one of its ranks, and not the whole job.
struct Killed {
  static constexpr std::string_view tag = "killed";
  TrialId trial = 0;
  void fields(auto& visit) { visit(trial); }
};

// The trial's own code has found a disk full, and the sweep pauses for that.
struct LackedSpace {
  static constexpr std::string_view tag = "lacked-space";
  TrialId trial = 0;
  void fields(auto& visit) { visit(trial); }
};

// The trial's ranks have stood still for so long, waiting for the coordinator's replies.
struct Waited {
  static constexpr std::string_view tag = "waited";
  TrialId trial = 0;
  double seconds = 0;
  void fields(auto& visit) { visit(trial, seconds); }
};

// An Optuna study has ended at this trial, so no further trial is begun. Without an error, that
// holds until the sweep is given more configurations. With one, it holds for this launch, and only
// once the trial has no retry left.
struct Curtailed {
  static constexpr std::string_view tag = "curtailed";
  TrialId trial = 0;
  std::string error;
  std::int64_t configurations = 0;  // That the sweep was to have.
  void fields(auto& visit) { visit(trial, error, configurations); }
};

// What an Optuna sampler, pruner or callback has stored in its study. Only the client reads it.
struct Attribute {
  static constexpr std::string_view tag = "attribute";
  TrialId trial = 0;
  std::string scope, key, json;
  void fields(auto& visit) { visit(trial, scope, key, json); }
};

// Version 0.1 wrote it to keep the checkpoint of a trial that was about to fail. It has no effect,
// since every failed trial keeps its checkpoint.
struct Pinned {
  static constexpr std::string_view tag = "pinned";
  TrialId trial = 0;
  void fields(auto& visit) { visit(trial); }
};

// The code of the job that has just joined, or with `trial`, other code that its present run has.
struct Versioned {
  static constexpr std::string_view tag = "versioned";
  std::optional<TrialId> trial;
  CodeVersion code;
  void fields(auto& visit) { visit(trial, code); }
};

// Values that are not metrics. Each replaces the trial's earlier one of that name.
struct Noted {
  static constexpr std::string_view tag = "noted";
  TrialId trial = 0;
  Params notes;
  void fields(auto& visit) { visit(trial, notes); }
};

// The trial's code has declined its parameters. It loses its score, and is about to be stopped.
struct Skipped {
  static constexpr std::string_view tag = "skipped";
  TrialId trial = 0;
  std::string reason;
  void fields(auto& visit) { visit(trial, reason); }
};

// The last job left in good order.
struct Closed {
  static constexpr std::string_view tag = "closed";
  double time = 0;
  JobEnd state = JobEnd::done;
  Interruption reason = Interruption::none;
  std::string detail;  // The signal's name, or what went wrong.
  void fields(auto& visit) { visit(time, state, reason, detail); }
};

// Samples of the trial's GPUs since its last such record.
struct GpuUsed {
  static constexpr std::string_view tag = "gpu";
  TrialId trial = 0;
  GpuUse use;
  void fields(auto& visit) { visit(trial, use); }
};

// The latest launch has a config that --accept-changes let through. From here on, all trials so
// far count as inherited.
struct Changed {
  static constexpr std::string_view tag = "changed";
  std::vector<std::string> changes;  // For people: "sweep.epochs (was 4, now 8)".
  // Under a grid or a list: the searcher's configurations so far, less the points that are done.
  std::int64_t unlisted = 0;
  std::optional<int> epochs_before;   // Up to format 3, in place of `at_old_limit`.
  std::vector<TrialId> going_on;      // They had ended, or the old scheduler had paused them.
  std::vector<TrialId> at_old_limit;  // They have reached a limit that is now higher.
  void fields(auto& visit) { visit(changes, unlisted, epochs_before, going_on, at_old_limit); }
};

// `hpsweep add` has raised the budget. While a point waits, it is the next new configuration.
struct Added {
  static constexpr std::string_view tag = "added";
  std::string request;  // The name of its file.
  std::int64_t trials = 0;
  std::optional<Params> point;
  void fields(auto& visit) { visit(request, trials, point); }
};

// The arguments of one of Optuna's suggest functions: its choices, or else its range.
struct Distribution {
  double low = 0, high = 0, step = 0;
  bool integer = false, log = false;
  std::vector<Value> choices;
  void fields(auto& visit) { visit(low, high, step, integer, log, choices); }
};

// An Optuna objective has asked for a parameter. The trial's parameters are those that it asks for.
struct Asked {
  static constexpr std::string_view tag = "asked";
  TrialId trial = 0;
  std::string name;
  Value value;
  Distribution distribution;
  void fields(auto& visit) { visit(trial, name, value, distribution); }
};

// A trial from before a change gets the parameters that the change has brought.
struct Supplied {
  static constexpr std::string_view tag = "supplied";
  TrialId trial = 0;
  Params params;
  void fields(auto& visit) { visit(trial, params); }
};

using Record =
    std::variant<Reported, Launched, Created, Started, Amended, Concluded, Saved, Released, Ended,
                 Reopened, Closed, Repeated, Dropped, Copied, Promoted, Allocated, Found, Killed,
                 Pinned, Versioned, Noted, Skipped, GpuUsed, Changed, Added, Asked, Supplied,
                 Joined, Led, Left, Adopted, Stopping, Returned, Calibrated, Ticked, Enlarged,
                 LackedSpace, Waited, Curtailed, Attribute>;

}  // namespace hpsweep
