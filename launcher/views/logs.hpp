#pragma once

#include <atomic>

#include "core/base/files.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/system/background.hpp"
#include "sweep/history/records.hpp"

namespace hpsweep {

// The trials' logs, written in the background.
class Logs {
 public:
  explicit Logs(fs::path directory);

  // Dropped if the disk is far behind.
  void add_output(TrialId trial, std::string text);
  // A line of hpsweep's own.
  void add_note(TrialId trial, std::string_view note);
  // Closes the files that have been open for a while.
  void poll();

  BackgroundQueue& writer() { return writer_; }

 private:
  class OpenFiles;
  void post(TrialId trial, std::string text, bool on_new_line);

  fs::path directory_;
  std::shared_ptr<OpenFiles> files_;  // Only the writer's thread uses it.
  std::optional<double> opened_at_;
  std::shared_ptr<std::atomic<std::size_t>> queued_bytes_ =
      std::make_shared<std::atomic<std::size_t>>(0);
  BackgroundQueue writer_;
};

}  // namespace hpsweep
