#pragma once

#include <atomic>

#include "core/base/files.hpp"
#include "launcher/process/background.hpp"
#include "sweep/records.hpp"

namespace hpsweep {

// A log keeps at least this much of its head and of its tail, and never passes four times this.
constexpr std::size_t log_end_bytes = 256 << 10;
constexpr std::string_view log_gap = "\n[hpsweep: the middle of this log was left out]\n";

// The trials' logs, written in the background.
class Logs {
 public:
  explicit Logs(fs::path directory) : directory_(std::move(directory)) {}

  // Dropped if the disk is far behind.
  void add_output(TrialId trial, std::string text);
  // A line of hpsweep's own.
  void add_note(TrialId trial, std::string_view note);

  Background& writer() { return writer_; }

 private:
  void post(TrialId trial, std::string text, bool on_new_line);

  fs::path directory_;
  std::shared_ptr<std::atomic<std::size_t>> queued_bytes_ =
      std::make_shared<std::atomic<std::size_t>>(0);
  Background writer_;
};

}  // namespace hpsweep
