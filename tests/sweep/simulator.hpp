#pragma once

#include <cstdint>
#include <string>

#include "sweep/history/history.hpp"

// Drives a real Study through real journal bytes, with slots, a disk and a clock of make-believe.
namespace hpsweep {

// Everything that a simulation depends on. Chances are for each step of a trial.
struct Scenario {
  std::uint64_t seed = 0;
  std::string config;  // TOML, with sweep.epochs and the metric "loss".
  int most_slots = 1;  // Each launch after the first draws a number up to this.

  double straggling = 0;  // The epoch takes up to 100 times as long.
  double failing = 0;
  double leaving = 0;     // The trial breaks out of its loop.
  double damaging = 0;    // For each resume: the checkpoint is unreadable.
  bool bad_slot = false;  // In the first launch, no trial gets to its first report on slot 0.
  int cuts = 0;           // Launches that are killed, at any record or within one.
  int interruptions = 0;  // Launches that pause their trials and close.
  bool retrying = false;  // Resumes are with --retry-failed.
};

// Any mix of hazards, for a config that ends in `scheduler`, which is the text of that table.
Scenario draw_scenario(std::uint64_t seed, const std::string& scheduler,
                       const std::string& search = "random");

// Runs the sweep to its end. Throws std::logic_error, naming the seed, unless:
//  - every trial ends exactly once (and once more for each time it is reopened after failing);
//  - no sound slot idles while there is work;
//  - no checkpoint that is needed is removed, and none that is not stays;
//  - replaying the journal gives the same state, and leads to the same decisions.
History simulate(const Scenario& scenario);

}  // namespace hpsweep
