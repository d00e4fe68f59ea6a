#pragma once

#include <optional>
#include <string>

#include "launcher/code/clash_guard.hpp"
#include "launcher/code/code_guard.hpp"
#include "launcher/code/tracer.hpp"

namespace hpsweep {

// Follows what the trials of one rank read and write. The methods that return a text say by it why
// the sweep must stop. Call them on the thread that runs the trials.
class FileWatch {
 public:
  explicit FileWatch(const Config& config);

  // Once the sweep's directory is open. The trial's file may have been imported by then.
  std::optional<std::string> begin_job();
  void begin_run(TrialId trial);
  // For a run whose working directory is its own.
  void note_own_folder(fs::path folder) { own_folder_ = std::move(folder); }
  std::optional<std::string> before_report();
  // Up to the latest report: whether the run has read a file that an earlier run has left it.
  [[nodiscard]] bool has_read_leftovers() const { return has_read_leftovers_; }
  // It does nothing the second time.
  std::optional<std::string> end_run();

 private:
  std::optional<std::string> find_problem();
  std::optional<std::string> take_events();

  const Config& config_;
  CodeGuard code_;
  std::optional<ThreadTrace> plugin_trace_;
  std::optional<ClashGuard> clashes_;  // During a run.
  fs::path own_folder_;
  std::optional<std::string> program_problem_;
  bool has_read_leftovers_ = false;
};

}  // namespace hpsweep
