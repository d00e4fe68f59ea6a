#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "launcher/system/file_events.hpp"
#include "launcher/system/spawn.hpp"
#include "sweep/config/config.hpp"
#include "sweep/history/records.hpp"

// The rank's end of the file tracer, which launcher/system/tracer/hooks.cpp describes.
namespace hpsweep {

// The loader splits LD_PRELOAD at spaces and colons, and hpsweep's own path may have one.
bool can_preload_tracer();

// Makes a process that has these variables, and all that it starts, report to this rank.
void add_tracer(const Config& config, Variables& variables);
// The value of tracing::run_variable. `own_folder` is the trial's own working directory, if any.
std::string traced_run(const Entry& entry, TrialId trial, const fs::path& own_folder);
// The value of tracing::leftovers_variable, for the files that are in a trial's directory now.
std::string traced_leftovers(const fs::path& directory);

// Traces a plugin, which runs on the calling thread of this very process.
class ThreadTrace {
 public:
  explicit ThreadTrace(const Config& config);
  ThreadTrace(const ThreadTrace&) = delete;
  ThreadTrace& operator=(const ThreadTrace&) = delete;

  void begin(TrialId trial);
  void resume();
  // Returns whether there are new events.
  static bool pause() { return hpsweep_trace_thread(nullptr); }

 private:
  std::array<std::string, 3> assignments_;
  std::array<char*, 4> variables_{};
};

struct FileEvent {
  tracing::Event kind;
  std::string detail, name;
};
// Those since the last call.
std::vector<FileEvent> take_file_events();

}  // namespace hpsweep
