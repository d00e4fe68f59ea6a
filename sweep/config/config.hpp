#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sweep/config/budget.hpp"
#include "sweep/config/document.hpp"
#include "sweep/config/entry.hpp"
#include "sweep/config/objective.hpp"
#include "sweep/config/sizing.hpp"
#include "sweep/config/space.hpp"
#include "sweep/config/traits.hpp"

namespace hpsweep {

class Scheduler;
class Searcher;

constexpr std::int64_t most_trials = 10'000'000;

// How the reports of a trial's ranks become one.
enum class Combine { mean, first };

struct TrialConfig {
  Entry entry;
  Sizing sizing;
  std::optional<Combine> combine;  // Nothing: the mean, with a guard against placeholders.
  bool limit_gpu_memory = false;
  std::optional<double> timeout;
  std::optional<double> stall_timeout;  // Nothing: follow the length of the epochs. 0: never.
  int retries = 0;
};

struct DataConfig {
  std::string format;
  std::filesystem::path path;
  std::optional<double> validation;  // A count, or below 1 a fraction. Nothing: the test set.
  std::optional<std::int64_t> limit_batches;
};

// Durations are in seconds.
struct Config {
  std::string name;
  std::filesystem::path directory;
  Objective objective;
  std::int64_t trials = 1;  // Configurations. A grid may hold fewer than were asked for.
  std::optional<std::int64_t> trials_asked;  // sweep.trials as written.
  int repeats = 1;
  bool seeds_by_repeat = false;             // Whether sweep.repeats is written, even as 1.
  std::optional<std::uint64_t> trial_seed;  // In a replay.
  // In a replay of the best trials: the number that each had in the original sweep.
  std::vector<std::int64_t> original_trials;
  std::optional<int> epochs;
  std::uint64_t seed = 0;
  std::optional<double> time_limit;
  std::optional<Budget> budget;
  int give_up_after = 0;

  TrialConfig trial;
  std::optional<DataConfig> data;
  Space space;
  std::vector<Params> groups;  // Their values of sweep.group_by, the cheapest group first.
  bool space_grows = false;    // The searcher also takes what an Optuna objective asks for.

  SearchTraits search;
  SchedulerTraits scheduler;
  std::function<std::unique_ptr<Searcher>()> make_searcher;
  std::function<std::unique_ptr<Scheduler>()> make_scheduler;
  std::vector<Threshold> trial_rules, sweep_rules;
  std::optional<std::int64_t> patience;
  std::optional<double> stop_after;  // No trial is begun once the sweep has run for so long.

  double checkpoint_interval = 0;
  std::int64_t keep = 0;
  bool keep_front = false;  // The whole Pareto front, even beyond `keep`.

  std::vector<std::string> ignored_findings;
  bool bind = true;
  Value::Table slurm;
  bool tensorboard = false;

  // About settings that are valid, but may not mean what the user thinks. Each names its line.
  std::vector<std::string> warnings;

  // The settings that a resume must not change, beside the space.
  Value::Table fixed;

  // --accept-changes and --retry-failed. They are set only on the rank that read the file.
  bool accepts_changes = false, retries_failed = false;

  [[nodiscard]] bool searches() const;
  [[nodiscard]] bool trains_one_model() const { return !searches() && repeats == 1; }
  [[nodiscard]] std::int64_t all_trials() const { return trials * repeats; }
  // Whether it searches until its budget or its time is spent. `trials` is then as many as a sweep
  // can have.
  [[nodiscard]] bool is_open_ended() const {
    return (budget || stop_after) && !trials_asked && !search.is_finite();
  }
  // On one trial's training.
  [[nodiscard]] bool has_limit() const { return epochs || objective.progress.has_limit(); }
};

// sweep.epochs, or less if sweep.max_progress counts epochs.
std::optional<int> max_epochs(const Config& config, const Params& params);

// The algorithms read their own tables. Most callers want sweep/study/configure.hpp.
struct AlgorithmReaders {
  void (*search)(Section&, Document&, const std::filesystem::path& base, Config&);
  void (*scheduler)(Section&, Config&);
};
Config read_config(Document& document, const std::filesystem::path& file,
                   const AlgorithmReaders& algorithms);

}  // namespace hpsweep
