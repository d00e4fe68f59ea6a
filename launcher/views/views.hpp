#pragma once

#include "launcher/views/console.hpp"
#include "launcher/views/logs.hpp"
#include "launcher/views/results.hpp"
#include "launcher/views/tensorboard.hpp"
#include "slurm/plan.hpp"
#include "sweep/control/events.hpp"

namespace hpsweep {

// All that shows a running sweep. Each view reads the history and writes in the background, so
// none is waited for until the launch ends.
class Views {
 public:
  Views(const Config& config, const slurm::Plan& plan, const Joined& job);

  // Only the leader has a history, and writes the tables and the event files. A job that follows
  // has its console and its trials' logs.
  void begin_leading(const Config& config, const History& history, DirectoryLock::Check check_lock,
                     bool has_all_events);
  void end_leading();

  // The journal may still lack the records. Only refresh() has to wait for it.
  void show(const Effects& effects);
  void show(const Orders& orders);
  void show(int rank, Output output);
  // Call it often. Throws if the disk is full.
  void refresh();
  // Writes the tables once more.
  void finish() { results_->finish(); }
  // Prints the closing summary. Call it once the tables are written.
  void summarize(std::string_view verdict, const Usage& usage);

  Console& console() { return console_; }
  Logs& logs() { return logs_; }
  // Those that write the tables and the event files.
  std::vector<BackgroundQueue*> table_writers();

 private:
  void show(const Notice& notice);

  const Config& config_;
  const History* history_ = nullptr;
  const slurm::Plan& plan_;
  Console console_;
  Logs logs_;
  std::optional<Results> results_;
  std::optional<TensorBoard> tensorboard_;
  std::vector<std::pair<TrialId, int>> last_writers_;  // Of output, by slot.
  bool changed_ = true, warned_ = false;
};

}  // namespace hpsweep
