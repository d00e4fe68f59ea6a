#include "tests/sweep/simulator/simulator.hpp"

#include <fmt/format.h>

#include <span>

#include "core/base/fields.hpp"
#include "sweep/history/journal.hpp"
#include "tests/sweep/simulator/array.hpp"
#include "tests/sweep/simulator/final_audit.hpp"
#include "tests/sweep/simulator/job.hpp"
#include "tests/sweep/simulator/require.hpp"

namespace hpsweep::simulator {
namespace {

std::string describe(const History& history) {
  FieldWriter text;
  text(history.trials().epochs_done(), history.jobs().progress(), history.scores().metric_names());
  for (TrialId id = 0; id < history.size(); ++id) {
    const TrialRecord& trial = history[id];
    text(trial.state, trial.params, trial.checkpoints, trial.error, trial.score, trial.score_epoch,
         trial.runs, trial.failures, trial.seconds, trial.judged_epoch, trial.verdict, trial.copies,
         trial.configuration, trial.repeat);
    for (const Row& row : trial.rows) text(row.epoch, row.seconds, row.values);
  }
  return text.take();
}

void check_replay(const World& world, const Study& study) {
  std::string bytes = journal_header();
  for (const Record& record : world.journal) append_line(bytes, record);
  Study replayed(world.config);
  JournalParser([&](const Record& record) { replayed.replay(record); }).feed(bytes);
  require(describe(replayed.history()) == describe(study.history()) &&
              replayed.policy().goal_met_by() == study.policy().goal_met_by(),
          "replay gave another state");
}

History run_to_the_end(World& world) {
  const Scenario& scenario = world.scenario;
  if (scenario.jobs > 0) {
    History history = Array(world).run();
    audit_the_end(world, history);
    return history;
  }
  const auto fated = std::ssize(scenario.fates);
  const auto most_launches = fated + 10 + (world.config.all_trials() + 10) * 40;
  for (int launch = 0; launch < most_launches; ++launch, world.now += 100) {
    if (scenario.edits.contains(launch)) world.edit_config(scenario.edits.at(launch));
    const Fate fate = launch < fated ? scenario.fates[launch] : Fate::none;
    const bool is_limited =
        launch < fated ? fate == Fate::time_limit || (fate == Fate::sigusr1 && launch % 2 == 0)
                       : scenario.time_limits;
    const auto slots = launch == 0 ? scenario.most_slots
                                   : 1 + static_cast<int>(world.random.below(scenario.most_slots));
    Job job(world, fate, launch < fated, slots);
    // A whole trial fits, but for one that has a single epoch, another epoch would not.
    const bool waits_in_vain = !scenario.reports(1, 2) && job.largest_size() > 1;
    const double time_limit =
        (waits_in_vain ? 16 : 0) +
        (scenario.code == Code::reports_once ? 13 : 4 + 1.6 * *world.config.epochs);
    try {
      const Closing closing = job.run(launch == 0, scenario.retrying && launch <= fated,
                                      is_limited ? std::optional(time_limit) : std::nullopt);
      if (closing.kind != Closing::Kind::done || launch < fated) continue;
    } catch (const JobKilled&) {
      if (!world.syncs()) world.lose_power();
      continue;
    }
    // It takes a sixth of the time, and seldom depends on what is rare in a schedule.
    if (scenario.seed % 4 == 0) check_replay(world, job.study());
    audit_the_end(world, job.history());
    return job.study().history();
  }
  throw std::logic_error("the sweep never ends");
}

}  // namespace

Simulated simulate(const Scenario& scenario) {
  World world(scenario);
  try {
    History history = run_to_the_end(world);
    return {std::move(history), world.tally};
  } catch (const std::exception& error) {
    constexpr std::size_t most_shown = 200;
    std::string journal;
    for (const Record& record :
         std::span(world.journal).last(std::min(world.journal.size(), most_shown)))
      journal += encode(record) + "\n";
    throw std::logic_error(fmt::format("seed {}: {}, with code {} and\n{}\n{}", scenario.seed,
                                       error.what(), static_cast<int>(scenario.code),
                                       text_of(world.settings), journal));
  }
}

}  // namespace hpsweep::simulator
