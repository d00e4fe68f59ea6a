#include "launcher/store/resume.hpp"

#include <fstream>

#include "core/base/text.hpp"
#include "launcher/store/layout.hpp"
#include "launcher/store/paths.hpp"
#include "sweep/control/config_changes.hpp"

namespace hpsweep {
namespace {

void refuse_foreign_files(const fs::path& directory) {
  for (const char* name : layout::replaced) {
    if (!is_there(directory / name)) continue;
    reject(
        "{} has no journal, so it holds no sweep, and a sweep would write over its {}; set "
        "sweep.directory to a directory of its own, or restore the journal if it was deleted",
        directory.string(), name);
  }
}

// Each row begins with the trial, its state and its epochs, none of which is ever quoted.
std::vector<Sighting> tabled_sightings(const fs::path& directory) {
  std::vector<Sighting> rows;
  std::ifstream table(directory / layout::trials_csv);
  for (std::string line; std::getline(table, line);) {
    const auto cells = split(std::string_view(line).substr(0, 64), ',');
    if (cells.size() < 4 || parse_number<std::size_t>(cells[0]) != rows.size()) continue;
    rows.push_back({static_cast<TrialId>(rows.size()), parse_number<int>(cells[2]).value_or(0)});
  }
  return rows;
}

}  // namespace

std::pair<JournalEnd, Recovery::Plan> read_for_resume(
    const Config& config, const History& history, const std::function<void(const Record&)>& replay,
    bool others_run) {
  const fs::path& directory = config.directory;
  // Read these files before the journal. If the sweep is running, the journal is then the newer.
  const std::vector<std::string> checkpoints = list_checkpoints(directory);
  const std::vector<Sighting> table = tabled_sightings(directory);

  Recovery recovery(history);
  JournalEnd end;
  if (is_there(directory / layout::journal)) {
    end = read_journal(directory, [&](const Record& record) {
      replay(record);
      recovery.replay(record);
    });
    check_config_changes(config, history);
  } else {
    refuse_foreign_files(directory);
  }

  Recovery::Plan plan = recovery.plan(checkpoints, table, others_run);
  // The remedy for a damaged journal creates journal.damaged, which shows that the user has agreed
  // to resume from a shorter journal.
  if (plan.far_behind && !is_there(directory / layout::damaged_journal)) {
    fail(
        "{} lacks {} that the tables or the checkpoints have, so it was cut short or replaced; "
        "restore it from a copy, start again with --fresh, or run `touch {}` and resume from this "
        "shorter journal; none of these deletes anything",
        (directory / layout::journal).string(), count_of(plan.missing_epochs, "epoch"),
        shell_quote((directory / layout::damaged_journal).string()));
  }
  return {end, std::move(plan)};
}

void check_resumable(const Config& config) {
  History history(config.objective);
  read_for_resume(config, history, [&](const Record& record) { history.apply(record); });
}

}  // namespace hpsweep
