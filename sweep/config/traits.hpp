#pragma once

#include <string>

// What the rest of hpsweep may know of an algorithm. Each comes from the algorithm's row in its
// table. The name is for people and for the stored config, and is compared only to see a change.
namespace hpsweep {

// Where a searcher's configurations come from, after the user's own points.
enum class PointSource {
  draws,  // It never runs out.
  grid,   // Every combination, numbered by the order of the parameters.
  list,   // It has none of its own.
};

struct SearchTraits {
  std::string name;
  PointSource source = PointSource::draws;
  bool learns = false;   // Its suggestions depend on the results so far, so it is best asked late.
  bool centred = false;  // Its first suggestion is the centre of the space.
  bool leaves_to_script = false;  // An Optuna script's sampler chooses what [params] does not.

  // Whether its configurations are known in advance.
  [[nodiscard]] bool is_finite() const { return source != PointSource::draws; }
};

struct SchedulerTraits {
  std::string name;
  bool intervenes = true;          // False if it lets every trial run to its end.
  bool pauses_trials = false;      // So the trials need checkpoints.
  bool changes_params = false;     // Of a trial that has begun.
  bool forecasts = false;          // It needs the search thread to model the learning curves.
  bool replays = false;            // It trains again what another sweep has trained.
  bool leaves_to_script = false;   // An Optuna script's pruner decides.
  bool waits_to_be_asked = false;  // It stops an Optuna objective only when that asks.
  std::string pausing_option;      // The option that makes it pause trials, if it does not always.

  // "the scheduler pbt" or "scheduler.promote", for messages.
  [[nodiscard]] std::string pausing_setting() const {
    return pausing_option.empty() ? "the scheduler " + name : "scheduler." + pausing_option;
  }
};

}  // namespace hpsweep
