#include "tests/sweep/simulator/world.hpp"

#include <algorithm>

#include "sweep/control/config_changes.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {

namespace {

Config without_groups(Settings settings) {
  settings.erase("sweep.group_by");
  return whole_config(text_of(settings));
}

}  // namespace

World::World(const Scenario& drawn)
    : scenario(drawn),
      settings(drawn.settings),
      config(whole_config(text_of(settings))),
      ungrouped(without_groups(settings)) {}

void World::append(const Record& record) {
  journal.push_back(record);
  auditor.see(record);
}

Recovery::Plan World::recover(Study& study, bool others_run) {
  Recovery recovery(study.history());
  for (const Record& record : journal) {
    study.replay(record);
    recovery.replay(record);
  }
  Recovery::Plan plan = recovery.plan(disk.names(), table, others_run);
  require(plan.missing_epochs == 0 || has_lost_records_, "the journal was taken to be behind");
  for (const std::string& file : plan.unneeded) {
    const State* state = disk.find(file, 0);
    const std::vector<Account>& known = auditor.accounts();
    require(!state || (state->origin.trial < std::ssize(known) &&
                       state->origin.epoch <= std::ssize(known[state->origin.trial].epochs)),
            "work that the journal lacks was deleted");
    disk.erase(file);
  }
  // These are moved out of the sweep's way, with the tables.
  for (const std::string& file : plan.unknown) disk.erase(file);
  if (plan.missing_epochs > 0) table.clear();
  if (!plan.unknown.empty()) tally.count(Incident::work_set_aside);
  has_lost_records_ = false;
  return plan;
}

History World::replayed() const {
  History history(config.objective);
  for (const Record& record : journal) history.apply(record);
  return history;
}

Suggested World::search(Searcher& searcher, const SearchRequest& request) {
  Suggested answer = serve(searcher, request);
  const auto has_result = [](const Account& trial) {
    return trial.state == TrialState::completed && !trial.is_repeat;
  };
  if (!answer.points.empty() && settings["search.algorithm"].empty() &&
      std::ranges::count_if(auditor.accounts(), has_result) > std::stoi(settings["search.startup"]))
    tally.count(Incident::default_searcher_learned);
  return answer;
}

void World::lose_power() {
  const auto [length, books] = *std::exchange(synced_, std::nullopt);
  crash_notes.clear();
  if (length == journal.size()) return;
  journal.resize(length);
  auditor = books;
  auditor.make_scheduler();
  has_lost_records_ = true;
  tally.count(Incident::journal_end_lost);
}

int World::size_of_next_job(bool has_hazards) {
  if (scenario.resizing && has_hazards) return 1 + static_cast<int>(random.below(3));
  return auditor.awaited_size().value_or(config.trial.sizing.most_ranks());
}

void World::edit_config(const Settings& edit) {
  Settings edited = edit;
  edited.insert(settings.begin(), settings.end());
  Config next = whole_config(text_of(edited));
  next.accepts_changes = true;
  const History history = replayed();
  try {
    check_config_changes(next, history);
  } catch (const Error&) {
    require(next.seed != config.seed || (next.epochs != config.epochs && config.repeats > 1),
            "a change was refused that the sweep could have gone on with");
    return tally.count(Incident::change_refused);
  }
  require(next.seed == config.seed || !history.jobs().last_launch(), "another seed was accepted");
  settings = std::move(edited);
  ungrouped = without_groups(settings);
  auditor.note_edit(std::exchange(config, std::move(next)));
}

void World::request_more_trials() {
  constexpr std::size_t most_requests = 3;
  if (requests_.size() == most_requests) return;
  Added& added = requests_.emplace_back("request" + std::to_string(requests_.size()), 1);
  if (random.below(2) == 0) {
    added.point = Params{{"x", {0.5 + random.uniform() / 2}}};
  } else {
    added.trials += static_cast<std::int64_t>(random.below(2));
  }
}

std::vector<Added> World::untaken_requests() const {
  std::vector<Added> untaken = requests_;
  std::erase_if(untaken, [&](const Added& added) { return auditor.has_taken(added.request); });
  return untaken;
}

}  // namespace hpsweep::simulator
