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
  if (!text) return {0, environment_variable("HPSWEEP_TEST_FULL") ? 7 * usual : usual};
  const auto ends = split(*text, '-');
  const int last = parse_number<int>(ends.back()).value();
  return ends.size() == 1 ? std::pair(0, last)
                          : std::pair(parse_number<int>(ends[0]).value(), last + 1);
}

void simulate_all(int usual, const std::function<int(int seed)>& jobs) {
  int failures = 0;
  for (auto [seed, end] = seeds(usual); seed < end && failures < 10; ++seed) {
    try {
      simulate(draw_scenario(seed, jobs(seed)));
    } catch (const std::logic_error& error) {
      ADD_FAILURE() << error.what();
      ++failures;
    }
  }
}

int jobs_of(int seed) { return seed % 200 == 199 ? 100 : 2 + seed % 4; }

TEST(Simulation, KeepsItsPromisesUnderAnyMixOfHazards) {
  simulate_all(3000, [](int /*seed*/) { return 0; });
}

TEST(Simulation, JobsComeAndGoAndLoseNothing) { simulate_all(400, jobs_of); }

TEST(Simulation, RareSchedulesOfSeveralJobs) {
  const std::map<std::string, std::vector<int>> schedules{
      {"the last leader runs out of time beside a dead job", {100716, 100926, 101453, 105723}},
      {"a job leaves a trial to one that has died", {107621, 110882, 111904}},
      {"a rank freezes between a PBT copy and its checkpoint", {100998}},
      {"a frozen job ends a checkpoint after the sweep's end", {102223, 103038}}};
  for (const auto& [what, rare] : schedules) {
    for (const int seed : rare)
      EXPECT_NO_THROW(simulate(draw_scenario(seed, jobs_of(seed)))) << what;
  }
}

TEST(Simulation, KillsAndPausesChangeNoResultWithoutAScheduler) {
  const auto results = [](const History& history) {
    FieldWriter text;
    for (TrialId id = 0; id < history.size(); ++id)
      text(history[id].params, history[id].state, history[id].epochs(), history[id].score);
    return text.take();
  };
  int compared = 0;
  for (int seed = 0; seed < 900; ++seed) {
    const Scenario drawn = draw_scenario(seed);
    const Config config = whole_config(drawn.config);
    if (config.scheduler.intervenes || config.search.learns || !config.sweep_rules.empty() ||
        config.trial.timeout) {
      continue;
    }
    const Scenario quiet{
        .seed = drawn.seed, .config = drawn.config, .code = drawn.code, .breaking = drawn.breaking};
    Scenario rough = quiet;
    rough.most_slots = drawn.most_slots;
    rough.fates = drawn.fates;
    rough.time_limits = drawn.time_limits;
    rough.delayed = drawn.delayed;
    rough.damaged = drawn.damaged;
    rough.retrying = true;  // After the edit of the code is undone.
    ASSERT_EQ(results(simulate(rough)), results(simulate(quiet))) << "seed " << seed;
    ++compared;
  }
  EXPECT_GT(compared, 50);
}

}  // namespace
}  // namespace hpsweep::simulator
