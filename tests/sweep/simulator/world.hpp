#pragma once

#include <functional>
#include <optional>

#include "sweep/control/events.hpp"
#include "sweep/control/recovery.hpp"
#include "sweep/study/study.hpp"
#include "tests/sweep/simulator/auditor.hpp"

namespace hpsweep::simulator {

struct JobKilled {};
using Then = std::function<void()>;

// What outlives a job: the sweep's directory, its user, and the auditor.
class World {
 public:
  explicit World(const Scenario& drawn);
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  const Scenario& scenario;
  Settings settings;
  Config config, ungrouped;
  Random random = Random(scenario.seed).fork("world");
  double now = 0;

  std::vector<Record> journal;
  Disk disk;
  std::vector<Sighting> table;
  std::vector<CrashNote> crash_notes;

  Mischief mischief;
  Tally tally;
  Auditor auditor{config, ungrouped, disk, mischief, tally};

  void append(const Record& record);
  // Replays the journal, and deletes the files that nothing needs.
  Recovery::Plan recover(Study& study, bool others_run);
  [[nodiscard]] History replayed() const;
  // Serves a request as the search service does.
  Suggested search(Searcher& searcher, const SearchRequest& request);

  // The records from now on never reach the disk, and lose_power() takes them back.
  void stop_syncing() { synced_.emplace(journal.size(), auditor); }
  [[nodiscard]] bool syncs() const { return !synced_; }
  void lose_power();

  // Its trial.ranks. Once the hazards are over, the user does as the last job has asked.
  int size_of_next_job(bool has_hazards);
  // The user edits the config, and undoes the edit if hpsweep refuses it.
  void edit_config(const Settings& edit);
  // The user runs `hpsweep add`, a few times at most.
  void request_more_trials();
  [[nodiscard]] const std::vector<Added>& requests() const { return requests_; }
  [[nodiscard]] std::vector<Added> untaken_requests() const;

 private:
  std::optional<std::pair<std::size_t, Auditor>> synced_;  // The journal's length, and its books.
  bool has_lost_records_ = false;
  std::vector<Added> requests_;
};

}  // namespace hpsweep::simulator
