#pragma once

#include <map>

#include <set>
#include "sweep/control/closing.hpp"
#include "sweep/protocol/messages.hpp"
#include "sweep/protocol/ranks.hpp"

// What a job and the coordinator say to each other. The job that leads has the coordinator in its
// own process, and the others reach it through files.
namespace hpsweep {

// A job that has written nothing for this long is given up, and its trials go to other jobs.
constexpr double job_silence_seconds = 20;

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

  void fields(auto& visit) { visit(kind, text, trial); }
};

// Messages of a job's ranks. A job sends one at least every second, even if it is empty.
struct Batch {
  static constexpr std::string_view tag = "batch";
  std::int64_t number = 0;  // 0 if it needs no acknowledgement.
  double clock = 0;         // The job's awake clock.
  std::optional<double> seconds_left;
  std::optional<double> seconds_to_cut_off;             // After a signal that SIGKILL will follow.
  std::vector<std::pair<int, ToCoordinator>> messages;  // By rank.
  void fields(auto& visit) { visit(number, clock, seconds_left, seconds_to_cut_off, messages); }
};

// The latest run that a slot was given.
struct HeldRun {
  RunId id = 0;
  TrialId trial = 0;
  int run = 0;
  std::optional<Checkpoint> resumed_from;
  double seconds = 0, unsaved_seconds = 0;  // Since its start, and since its latest checkpoint.
  int saves = 0;                            // In batches that were acknowledged.
  bool released = false;
  double gpu_share = 1;
  void fields(auto& visit) {
    visit(id, trial, run, resumed_from, seconds, unsaved_seconds, saves, released, gpu_share);
  }
};

// A job's first word to each leader.
struct Offer {
  static constexpr std::string_view tag = "offer";
  Joined job;          // The coordinator fills in the time, the first slot and the deadline.
  std::string config;  // As it is stored.
  CodeVersion code;
  std::vector<Found> findings;
  bool joins = false, fresh = false, retry_failed = false;  // Its flags.
  bool returns = false;                                     // A leader has answered it before.
  double seconds_given = 0;                                 // From the job's start to its deadline.
  std::vector<RankLocation> ranks;                          // Idle ones too.
  std::vector<double> silent_seconds;   // By rank, so that no change of leader hides a frozen one.
  std::vector<std::vector<int>> slots;  // Their ranks, the trial's rank 0 first.
  std::map<int, HeldRun> runs;          // By index into `slots`.
  // By index too: those that LeaveSlot has closed, with their ranks that have not returned.
  std::map<int, std::vector<int>> left_slots;
  std::vector<int> gpu_of_rank;  // The first of each rank's GPUs. Empty if there are none.
  Batch batch;                   // All that no leader has acknowledged.
  void fields(auto& visit) {
    visit(job, config, code, findings, joins, fresh, retry_failed, returns, seconds_given, ranks,
          silent_seconds, slots, runs, left_slots, gpu_of_rank, batch);
  }

  // `job`, with what follows from the slots.
  [[nodiscard]] Joined job_with_sizes() const {
    std::set<int> sizes, workers;
    for (const std::vector<int>& slot : slots) {
      sizes.insert(static_cast<int>(slot.size()));
      workers.insert(slot.begin(), slot.end());
    }
    Joined joined = job;
    joined.sizes.assign(sizes.begin(), sizes.end());
    joined.capacity = sizes.empty() ? 0 : static_cast<double>(workers.size()) / *sizes.begin();
    return joined;
  }
};

using ToLeader = std::variant<Batch, Offer>;

// The coordinator's word to one job. It is sent once the journal's records are on the disk.
struct Orders {
  std::vector<std::pair<int, ToWorker>> to_workers;  // By rank.
  std::vector<std::pair<int, ToMonitor>> to_monitors;
  std::vector<Notice> notices;
  std::vector<Found> findings;  // Warnings about the allocation that training has brought to light.
  std::int64_t acknowledged = 0;  // Batches up to this number have had their effect.
  std::optional<Closing> exit;
  void fields(auto& visit) {
    visit(to_workers, to_monitors, notices, findings, acknowledged, exit);
  }
};

}  // namespace hpsweep
