#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace hpsweep::simulator {

// How the trial's code is written.
enum class Code {
  epochs,              // epochs(model)
  saves_on_request,    // As with the Lightning callback.
  saves_then_reports,  // report(loss, checkpoint) if should_checkpoint
  reports_then_saves,  // report(loss), and then report(checkpoint)
  epochs_without_state,
  never_saves,
  reports_once  // At its end, in a sweep without sweep.epochs.
};

inline bool can_save(Code code) { return code < Code::epochs_without_state; }
inline bool has_own_loop(Code code) {
  return code != Code::epochs && code != Code::epochs_without_state;
}

// What befalls a launch.
enum class Fate {
  none,
  killed,      // The whole job, at any record of the journal.
  power_lost,  // Killed, and the journal loses what has not been synced.
  rank_frozen,
  rank_broken,
  time_limit,
  sigusr1,
  sigterm,
  stopped,  // By `hpsweep stop`.
  // Only with one job.
  disk_full,
  search_fails,
  code_edited,  // So that it fits no checkpoint.
  // Only with several jobs. It wakes again.
  job_frozen
};

// A config: TOML values by their dotted keys. An empty value stands for a key that is left out.
using Settings = std::map<std::string, std::string>;
std::string text_of(const Settings& settings);

// Everything that a simulation depends on.
struct Scenario {
  std::uint64_t seed = 0;
  Settings settings;  // The first metric is "loss", and the trials also report "size".
  Code code = Code::epochs;
  int most_slots = 1;  // Each launch after the first draws a number up to this.
  // Of the first launches. The others go on until the sweep is done. With several jobs they are of
  // the first jobs, and each of the others draws its own.
  std::vector<Fate> fates;
  bool time_limits = false;  // In the launches without a fate.
  // By launch: what the user changes before it, with --accept-changes. Only with one job.
  std::map<int, Settings> edits;

  int jobs = 0;  // If set, this many join one sweep.

  // Chances for each message, run, epoch, write or tick, in the launches that have a fate.
  double delayed = 0, straggling = 0, failing = 0, hanging = 0, crashing = 0, damaged = 0;
  double slow_disk = 0, restarting = 0;
  double stopping = 0, adding = 0;  // `hpsweep stop` for one trial, and `hpsweep add`.
  bool bad_slot = false;            // In the first launch, every trial fails at once on slot 0.
  bool retrying = false;            // Resumes are with --retry-failed.
  bool resizing = false;            // Each of those launches or jobs draws its own trial.ranks.

  // Chances for each epoch that are in the trial's nature, and the same in each of its runs.
  double breaking = 0, throwing = 0, skipping = 0, too_large = 0;
  double filling_gpu = 0;        // Only with less than a whole GPU.
  bool breaks_late = false;      // As in Python, if only the function's return shows a break.
  bool catches_the_end = false;  // It catches every exception, and goes on making calls.
  // In a loop of the code's own, only rank 0 reports and saves. In that of epochs(), only the last.
  bool one_rank_reports = false;
  // The share of the trials that hold state of one rank, so that their checkpoints bind their size.
  double binding = 0;
  // These trials make no checkpoint, whatever `code` says. Some report once and return.
  std::set<int> non_savers;

  [[nodiscard]] bool reports(int position, int ranks) const {
    if (!one_rank_reports || code == Code::saves_on_request) return true;
    return position == (has_own_loop(code) ? 0 : ranks - 1);
  }
  [[nodiscard]] double mean_position(int ranks) const {
    return !reports(0, ranks) ? ranks - 1 : reports(ranks - 1, ranks) ? (ranks - 1) / 2.0 : 0;
  }
};

// Any mix of code, scheduler, searcher and hazards. With `jobs`, their clocks differ and their
// files are read late.
Scenario draw_scenario(std::uint64_t seed, int jobs = 0);

}  // namespace hpsweep::simulator
