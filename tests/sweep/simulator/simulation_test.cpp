#include <fmt/format.h>
#include <gtest/gtest.h>

#include "core/base/fields.hpp"
#include "core/base/text.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/simulator/simulator.hpp"

namespace hpsweep::simulator {
namespace {

// HPSWEEP_SEEDS is a count, or a range as in 500-600.
std::pair<int, int> seeds(int usual) {
  const auto text = environment_variable("HPSWEEP_SEEDS");
  if (!text) return {0, environment_variable("HPSWEEP_TEST_FULL") ? 10 * usual : usual};
  const auto ends = split(*text, '-');
  const int last = parse_number<int>(ends.back()).value();
  return ends.size() == 1 ? std::pair(0, last)
                          : std::pair(parse_number<int>(ends[0]).value(), last + 1);
}

std::string_view name_of(Incident incident) {
  return incident_names[static_cast<std::size_t>(incident)];
}

// The usual number of seeds has to draw every incident of any sweep, and those from `first` to
// `last`.
void simulate_all(int usual, const std::function<int(int seed)>& jobs, Incident first,
                  Incident last) {
  Tally tally;
  int failures = 0;
  const auto [begin, end] = seeds(usual);
  for (int seed = begin; seed < end && failures < 10; ++seed) {
    try {
      tally.add(simulate(draw_scenario(seed, jobs(seed))).tally);
    } catch (const std::logic_error& error) {
      ADD_FAILURE() << error.what();
      ++failures;
    }
  }
  if (end - begin < usual || failures > 0) return;
  for (std::size_t index = 0; index < incident_names.size(); ++index) {
    const auto incident = static_cast<Incident>(index);
    testing::Test::RecordProperty(fmt::format("incident{}", index),
                                  fmt::format("{}: {}", name_of(incident), tally[incident]));
    if (incident <= Incident::work_set_aside || (incident >= first && incident <= last)) {
      EXPECT_GT(tally[incident], 0) << "no seed has drawn this: " << name_of(incident);
    }
  }
}

TEST(Simulation, KeepsItsPromisesUnderAnyMixOfHazards) {
  simulate_all(
      2000, [](int /*seed*/) { return 0; }, Incident::config_changed, Incident::disk_filled);
}

TEST(Simulation, JobsComeAndGoAndLoseNothing) {
  simulate_all(
      400, [](int seed) { return seed % 400 == 199 ? 100 : 2 + seed % 4; },
      Incident::lead_taken_over, Incident::job_given_up);
}

// A seed stops drawing its rare incident as soon as the product or the simulator changes. So a test
// of one pins a scenario that makes it likely, and goes through seeds until it has really happened.
void simulate_until(Incident incident, Scenario scenario, Settings settings) {
  constexpr int times = 5, most_seeds = 2000;
  settings.insert({{"trial.plugin", "'synthetic'"},
                   {"trial.stall_timeout", "30"},
                   {"params.x.uniform", "[0, 1]"},
                   {"params.shape.int", "[1, 100]"},
                   {"search.algorithm", "'random'"},
                   {"sweep.metric", "'loss'"},
                   {"sweep.mode", "'min'"}});
  scenario.settings = std::move(settings);
  for (int seen = 0; seen < times; ++scenario.seed) {
    ASSERT_LT(scenario.seed, most_seeds) << "too few seeds have drawn this: " << name_of(incident);
    scenario.settings["sweep.seed"] = std::to_string(scenario.seed);
    if (simulate(scenario).tally[incident] > 0) ++seen;
  }
}

TEST(Simulation, TheLastLeaderRunsOutOfTimeBesideADeadJob) {
  simulate_until(Incident::out_of_time_beside_dead_job,
                 {.fates = {Fate::time_limit, Fate::killed}, .jobs = 2},
                 {{"sweep.trials", "2"}, {"sweep.epochs", "6"}});
}

TEST(Simulation, AJobLeavesATrialToOneThatHasDied) {
  simulate_until(Incident::trial_left_to_dead_job,
                 {.fates = {Fate::sigusr1, Fate::killed}, .jobs = 2},
                 {{"sweep.trials", "2"}, {"sweep.epochs", "8"}});
}

TEST(Simulation, ARankFreezesBetweenAPbtCopyAndItsCheckpoint) {
  simulate_until(Incident::copy_given_up, {.most_slots = 4, .fates = {Fate::rank_frozen}},
                 {{"sweep.trials", "4"},
                  {"sweep.epochs", "6"},
                  {"sweep.score", "'best'"},
                  {"checkpoint.keep", "'all'"},
                  {"scheduler.algorithm", "'pbt'"},
                  {"scheduler.quantile", "0.5"}});
}

// Nothing else could make it run again here.
TEST(Simulation, TheFirstTrialIsSetAsideBecauseItMakesNoCheckpoint) {
  simulate_until(Incident::non_saver_ran_again, {.non_savers = {0}},
                 {{"sweep.trials", "4"}, {"sweep.epochs", "4"}, {"scheduler.algorithm", "'pbt'"}});
}

TEST(Simulation, AFrozenJobEndsACheckpointAfterTheSweepsEnd) {
  simulate_until(
      Incident::saved_after_the_end,
      {.fates = {Fate::job_frozen, Fate::none, Fate::none}, .jobs = 3, .straggling = 0.1},
      {{"sweep.trials", "3"}, {"sweep.epochs", "5"}, {"checkpoint.interval", "0"}});
}

// The journal may lose the end of the run. The next leader then adopts it, with that checkpoint.
TEST(Simulation, TheLeaderLosesPowerAfterACheckpointHasComeTooLate) {
  simulate_until(
      Incident::power_lost_after_late_checkpoint,
      {.most_slots = 3, .fates = {Fate::power_lost, Fate::power_lost, Fate::none}, .jobs = 3},
      {{"sweep.trials", "12"},
       {"sweep.epochs", "6"},
       {"sweep.give_up_after", "0"},
       {"trial.timeout", "3"},
       {"checkpoint.interval", "0"}});
}

TEST(Simulation, AutoFinishesItsBestTrialOverKillsAndSeveralJobs) {
  Tally tally;
  const auto count = static_cast<std::uint64_t>(std::max(seeds(24).second, 24));
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    const Scenario scenario{.seed = seed,
                            .settings = {{"trial.plugin", "'synthetic'"},
                                         {"trial.stall_timeout", "30"},
                                         {"params.x.uniform", "[0, 1]"},
                                         {"params.shape.int", "[1, 100]"},
                                         {"search.startup", "2"},
                                         {"scheduler.algorithm", "'auto'"},
                                         {"sweep.seed", std::to_string(seed)},
                                         {"sweep.trials", "24"},
                                         {"sweep.epochs", "6"},
                                         {"sweep.score", seed % 2 == 0 ? "'best'" : "'last'"},
                                         {"sweep.metric", "'loss'"},
                                         {"sweep.mode", "'min'"}},
                            .most_slots = 3,
                            .fates = {Fate::killed, Fate::power_lost, Fate::none},
                            .jobs = seed % 3 == 0 ? 3 : 0,
                            .delayed = 0.1};
    const auto result = simulate(scenario);
    tally.add(result.tally);
    // Under "best", a kill can take back the epoch by which another trial was ahead.
    if (seed % 2 == 0) continue;
    EXPECT_EQ(result.history[result.history.best(1).at(0)].state, TrialState::completed)
        << "seed " << seed;
  }
  EXPECT_GT(tally[Incident::stopped_by_forecast], 100);
  EXPECT_GT(tally[Incident::lead_taken_over], 0);
}

TEST(Simulation, KillsAndPausesChangeNoResultWithoutAScheduler) {
  const auto results = [](const Scenario& scenario) {
    const History history = simulate(scenario).history;
    FieldWriter text;
    for (TrialId id = 0; id < history.size(); ++id)
      text(history[id].params, history[id].state, history[id].epochs(), history[id].score);
    return text.take();
  };
  int compared = 0;
  for (int seed = 0; seed < 900; ++seed) {
    const Scenario drawn = draw_scenario(seed);
    const Config config = whole_config(text_of(drawn.settings));
    if (config.scheduler.intervenes || config.search.learns || !config.sweep_rules.empty() ||
        config.trial.timeout || config.budget || config.patience) {
      continue;
    }
    const Scenario quiet{.seed = drawn.seed,
                         .settings = drawn.settings,
                         .code = drawn.code,
                         .breaking = drawn.breaking,
                         .throwing = drawn.throwing,
                         .breaks_late = drawn.breaks_late,
                         .one_rank_reports = drawn.one_rank_reports};
    Scenario rough = quiet;
    rough.most_slots = drawn.most_slots;
    rough.fates = drawn.fates;
    rough.time_limits = drawn.time_limits;
    rough.delayed = drawn.delayed;
    rough.slow_disk = drawn.slow_disk;
    rough.restarting = drawn.restarting;
    rough.damaged = drawn.damaged;
    rough.retrying = true;  // After the edit of the code is undone.
    ASSERT_EQ(results(rough), results(quiet)) << "seed " << seed;
    ++compared;
  }
  EXPECT_GT(compared, 50);
}

}  // namespace
}  // namespace hpsweep::simulator
