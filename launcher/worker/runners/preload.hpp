#pragma once

#include "launcher/code/code_watcher.hpp"
#include "launcher/worker/children/fork_server.hpp"
#include "launcher/worker/runners/environment.hpp"

namespace hpsweep {

// Carries out trial.preload: finds the fork server whose imports are those that a new process of
// this rank would have made.
class Preload {
 public:
  enum class Choice {
    none,
    named,               // The modules of trial.preload. A refusal is an error.
    leading,             // The well-known libraries that a function's file imports before all else.
    used,                // Those that the script imports anywhere at its top level.
    used_unless_leading  // The same, but nothing if `leading` has them all.
  };

  // `placement` is null on a login node.
  Preload(const Config& config, const Placement* placement, CodeWatcher& code);
  Preload(const Config& config, const Placement* placement, CodeWatcher& code, Choice choice);

  // Makes the imports for a command now, and exits 2 if they are refused.
  void start(const TrialEnvironment& environment);
  // Has the options fork their process. Returns whether that took a wait for imports.
  bool apply(Child::Options& options, const Interpreter::Idle& idle);
  void disconnect();

  [[nodiscard]] const std::optional<ForkServer>& server() const { return server_; }

 private:
  [[nodiscard]] ForkServer::Settings settings_for(const Child::Options& options,
                                                  const std::vector<std::string>& words,
                                                  std::size_t target) const;
  std::string name_for(const Child::Options& start, const ForkServer::Settings& settings);
  bool connect(const Child::Options& start, ForkServer::Settings settings,
               const Interpreter::Idle& idle);

  const Entry& entry_;
  Choice choice_;
  std::string owner_;  // Only ranks that agree in it may share a server.
  CodeWatcher& code_;
  std::set<std::string> differing_;  // Variables that imports read, and in which trials differ.
  std::string name_;
  std::optional<ForkServer> server_;
};

// The imports of each trial that trial.preload would save. Nothing if the config has that key, or
// if it would be refused.
struct SlowImports {
  std::vector<std::string> modules;
  double seconds = 0;
};
std::optional<SlowImports> time_imports(const Config& config);

}  // namespace hpsweep
