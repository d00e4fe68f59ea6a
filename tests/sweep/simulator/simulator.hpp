#pragma once

#include <cstdint>
#include <string>

#include "sweep/history/history.hpp"

// Drives the real Coordinator, Study, RunMachine, Relay and Recovery through whole sweeps. The
// network, the disk, the clock and the trial's code are simulated, and a seed repeats any failure.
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

// What befalls a launch.
enum class Fate {
  none,
  killed,  // The whole job, at any record of the journal.
  rank_frozen,
  disk_full,
  time_limit,
  sigusr1,
  sigterm,
  stopped,  // By `hpsweep stop`.
  search_fails,
  code_edited,  // So that it fits no checkpoint.
  job_frozen    // Among several jobs. It wakes again.
};

// Everything that a simulation depends on.
struct Scenario {
  std::uint64_t seed = 0;
  std::string config;  // TOML, with the metric "loss".
  Code code = Code::epochs;
  int most_slots = 1;        // Each launch after the first draws a number up to this.
  std::vector<Fate> fates;   // Of the first launches. The others go on until the sweep is done.
  bool time_limits = false;  // In those others.

  int jobs = 0;  // If set, this many join one sweep, and each draws a fate of its own.

  // Chances for each message, epoch or run, in the launches that have a fate.
  double delayed = 0, straggling = 0, failing = 0, hanging = 0, crashing = 0, damaged = 0;
  double stopping = 0;    // `hpsweep stop` for one trial.
  bool bad_slot = false;  // In the first launch, every trial fails at once on slot 0.
  bool retrying = false;  // Resumes are with --retry-failed.
  // These two are in the trial's nature, and the same in each of its runs.
  double breaking = 0, too_large = 0;
};

// Any mix of code, scheduler, searcher and hazards. With `jobs`, their clocks differ and their
// files are read late.
Scenario draw_scenario(std::uint64_t seed, int jobs = 0);

// Runs the sweep to its end. Throws std::logic_error, naming the seed, unless:
//  - no finished work is discarded, and no trial fails that has done nothing wrong;
//  - no report is credited to another run;
//  - no checkpoint that is needed is deleted, and none that is not stays;
//  - no sound slot idles while there is work, and the sweep ends;
//  - replaying the journal gives the same state, and leads to the same verdicts;
//  - with several jobs: none is given up that is alive, none idles for long or outlives its time,
//  and
//    no trial runs twice at once for long.
History simulate(const Scenario& scenario);

}  // namespace hpsweep::simulator
