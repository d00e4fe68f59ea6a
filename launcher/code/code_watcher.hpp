#pragma once

#include "launcher/code/entry_files.hpp"

namespace hpsweep {

// Follows the version of the trial's code on one rank, while the job runs.
class CodeWatcher {
 public:
  explicit CodeWatcher(const Config& config)
      : config_(config), version_(config.trial.entry.code.version) {}

  // Call it when a process is about to read the code. Returns nothing if the code is as it was at
  // the launch.
  std::optional<CodeVersion> changed_version();
  // As of the latest changed_version().
  [[nodiscard]] const EntryFiles& files() const { return files_; }

 private:
  const Config& config_;
  CodeVersion version_;
  EntryFiles files_;
  double next_look_ = 0;
};

}  // namespace hpsweep
