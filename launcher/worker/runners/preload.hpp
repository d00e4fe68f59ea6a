#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/worker/children/fork_server.hpp"
#include "launcher/worker/runners/environment.hpp"

namespace hpsweep {

client::Function how_to_import(const Config& config);

// Imports modules once for a node's ranks: finds the fork server whose imports are those that a new
// process of this rank would have made. An "extra" is a module that nobody has asked for, but that
// the trial is likely to import later.
class Preload {
 public:
  // `placement` is null on a login node.
  Preload(const Config& config, const Placement* placement);

  // Makes the imports for a command now, and exits 2 if they are refused.
  void start(const TrialEnvironment& environment);
  // Has the options fork their process. Returns whether that took a wait for imports.
  bool apply(Child::Options& options, const Interpreter::Idle& idle);
  void disconnect();

  // Whether a rank may import extras after the function's file.
  [[nodiscard]] bool has_extras_for_rank() const { return has_extras_for_rank_; }
  // Preloads no more of what was in a trial's way. Returns a warning if the user had asked for it.
  std::optional<std::string> give_way(const PreloadConflict& conflict);
  // If the child has ended for such a reason, ends the run so that the trial gets another.
  void restart_after_conflict(TrialRun& run, const Child& child);

 private:
  enum class Choice {
    none,
    named,   // The modules of trial.preload. A refusal is an error.
    leading  // The libraries that a function's file imports before it does anything else.
  };

  static Choice choice_for(const Config& config, bool is_in_job);
  [[nodiscard]] client::ServeNode settings_for(const Child::Options& options,
                                               const std::vector<std::string>& words,
                                               std::size_t target) const;
  [[nodiscard]] std::string name_for(const Child::Options& start,
                                     const client::ServeNode& settings) const;
  bool connect(const Child::Options& start, client::ServeNode settings,
               const Interpreter::Idle& idle);

  const Config& config_;
  const Entry& entry_;
  Choice choice_;
  bool has_extras_for_node_, has_extras_for_rank_;
  std::string owner_;                // Only ranks that agree in it may share a server.
  std::set<std::string> differing_;  // Variables that imports read, and in which trials differ.
  std::string name_;
  std::optional<ForkServer> server_;
};

}  // namespace hpsweep
