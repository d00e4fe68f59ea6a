#pragma once

#include "core/base/files.hpp"
#include "launcher/system/background.hpp"
#include "sweep/history/history.hpp"

namespace hpsweep {

// Whether the last leader wrote event files and ended cleanly. Ask before this job is journalled.
bool event_files_are_whole(const Config& config, const History& history);

// Keeps an event file for each trial up to date, in the background. Like the tables, they are
// derived from the journal.
class TensorBoard {
 public:
  // Unless the files are whole, it writes them all again.
  TensorBoard(const Config& config, const History& history, bool is_whole);

  // The history has taken the record already.
  void take(const Record& record);
  BackgroundQueue& writer() { return writer_; }

 private:
  struct Open {
    fs::path path;
    int epoch = 0;
  };
  [[nodiscard]] Metrics scalars_of(const TrialRecord& trial, const Row& row) const;
  [[nodiscard]] std::int64_t step_of(double progress) const;
  [[nodiscard]] std::string returned_event(const TrialRecord& trial, double time) const;
  void take_report(const Reported& report);
  void write_all();
  void write_whole(const TrialRecord& trial);
  void append(TrialId trial, std::string bytes);

  const Config& config_;
  const History& history_;
  // A step is a whole number. So once any progress has a fraction, the steps are its thousandths.
  bool has_fractions_ = false;
  std::unordered_map<TrialId, Open> open_;
  BackgroundQueue writer_;
};

}  // namespace hpsweep
