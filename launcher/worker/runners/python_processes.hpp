#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/worker/children/interpreter.hpp"
#include "launcher/worker/runners/environment.hpp"
#include "launcher/worker/runners/preload.hpp"

namespace hpsweep {

// Gives each run of a Python function its process. One process, the importer, imports the user's
// file, and each run is forked from it. Where that is not safe, each run gets an importer of its
// own, and under trial.reuse all runs share one.
class PythonProcesses {
 public:
  // `placement` is null on a login node.
  PythonProcesses(const Config& config, const TrialEnvironment& environment,
                  const Placement* placement);

  // Finds a mistake in the file before any trial starts. The first run then finds it imported.
  void try_import(const Interpreter::Idle& idle);
  // Runs an Optuna script up to its study, as if it were a trial of one rank.
  client::ScriptStudy read_study(Value config, const Interpreter::Idle& idle);
  // Whether Python has said anything. If not, the mistake is in how it is started.
  [[nodiscard]] bool has_started() const { return !importer_ || importer_->pid() != 0; }

  Interpreter& begin_run(TrialRun& run, const TrialEnvironment::Settings& settings);
  // The run's process is gone in the middle of the run.
  [[noreturn]] void explain_exit(TrialRun& run);
  // Python writes out some files only as it exits, and those are the run's too. This waits only a
  // moment, since a slow exit is no part of the trial's time.
  void await_exit();
  void end_run(bool is_cut_off);
  // The next run imports the file anew.
  void retire_importer();
  void shut_down();

 private:
  [[nodiscard]] std::vector<std::string> identity(const TrialEnvironment::Settings& settings) const;
  void import_file(const TrialEnvironment::Settings& settings, bool is_dry_run,
                   const Interpreter::Idle& idle);
  std::optional<client::Imported> import_once(const TrialEnvironment::Settings& settings,
                                              bool is_dry_run, const Interpreter::Idle& idle,
                                              std::optional<Value> config = std::nullopt);
  Interpreter& current() { return forked_ ? *forked_ : *importer_; }

  enum class Importer { importing, unused, used, forks };

  const Config& config_;
  const Entry& entry_;
  const TrialEnvironment& environment_;
  Preload preload_;
  bool would_fork_;
  std::optional<Interpreter> importer_, forked_;
  Importer state_ = Importer::importing;
  std::vector<std::string> identity_;
  std::optional<std::string> warning_;  // For the next run to give.
};

}  // namespace hpsweep
