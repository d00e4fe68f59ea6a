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
  explicit Logs(fs::path directory) : directory_(std::move(directory)) {}

  // Dropped if the disk is far behind.
  void add_output(TrialId trial, std::string text);
  // A line of hpsweep's own.
  void add_note(TrialId trial, std::string_view note);

  BackgroundQueue& writer() { return writer_; }

 private:
  void post(TrialId trial, std::string text, bool on_new_line);

  fs::path directory_;
  std::shared_ptr<std::atomic<std::size_t>> queued_bytes_ =
      std::make_shared<std::atomic<std::size_t>>(0);
  BackgroundQueue writer_;
};

}  // namespace hpsweep
