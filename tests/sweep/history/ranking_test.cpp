// Pareto fronts, constraints, and the schedulers' use of them.
#include <gtest/gtest.h>

#include "sweep/policy/schedule/asha.hpp"
#include "sweep/policy/schedule/pbt.hpp"
#include "sweep/policy/schedule/promoting_asha.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace ranking_test {

Losses point(double first, std::vector<double> others, double violation = 0) {
  Losses losses(first);
  losses.others = std::move(others);
  losses.violation = violation;
  return losses;
}

// Few values, so that there are ties.
std::vector<Losses> random_points(Random& random, std::size_t count, std::size_t metrics) {
  const auto draw = [&] { return random.below(12) == 0 ? INFINITY : 1.0 * random.below(6); };
  std::vector<Losses> all(count);
  for (Losses& losses : all) {
    losses = point(draw(), std::vector<double>(metrics - 1), random.below(4) == 0 ? draw() : 0);
    std::ranges::generate(losses.others, draw);
  }
  return all;
}

TEST(Ranking, FrontsAndPlacesAgreeWithTheirDefinitions) {
  for (int seed = 0; seed < 120; ++seed) {
    Random random(seed);
    const std::vector<Losses> all = random_points(random, 1 + random.below(40), 1 + seed % 4);
    const std::vector<int> front = fronts(all);
    const std::vector<std::size_t> place = places(all), first = undominated(all);
    for (std::size_t i = 0; i < all.size(); ++i) {
      int expected = 0;
      for (std::size_t j = 0; j < all.size(); ++j) {
        if (dominates(all[j], all[i])) expected = std::max(expected, front[j] + 1);
        ASSERT_TRUE(front[j] >= front[i] || place[j] < place[i]) << seed;
        ASSERT_TRUE(all[j] != all[i] || place[j] == place[i]) << seed;
      }
      ASSERT_EQ(front[i], expected) << seed;
      ASSERT_EQ(std::ranges::count(first, i), expected == 0 ? 1 : 0) << seed;
      ASSERT_EQ(std::ranges::count_if(place, [&](std::size_t other) { return other < place[i]; }),
                place[i])
          << seed;
    }
  }
}

TEST(Ranking, PrefersAFrontsEndsAndThenItsSparseParts) {
  EXPECT_EQ(places({point(0, {10}), point(1, {9}), point(2, {8}), point(6, {4}), point(10, {0}),
                    point(7, {5}), point(0, {0}, 0.1)}),
            (std::vector<std::size_t>{0, 4, 3, 2, 0, 5, 6}));
}

TEST(Ranking, EstimatesAPlaceAmongMany) {
  Random random(0);
  std::vector<Losses> earlier;
  earlier.reserve(5000);
  for (int i = 0; i < 5000; ++i) earlier.emplace_back(random.uniform());
  EXPECT_NEAR(place_among(earlier, 0.25), 1250, 350);
}

TEST(Ranking, MeasuresViolationsByTheirBounds) {
  const Ranking ranking(
      config_of("constraints = { memory = '<= 8000', val.recall = ['> 0.5', '<= 0.75'] }")
          .objective);
  const auto violation = [&](const Metrics& metrics) {
    return ranking.losses(0.0, metrics).violation;
  };
  EXPECT_EQ(violation({{"memory", 8000}, {"val.recall", 0.75}}), 0);
  EXPECT_GT(violation({{"memory", 8000}, {"val.recall", 0.5}}), 0);
  EXPECT_EQ(violation({{"memory", 10'000}, {"val.recall", 0.25}}), 0.25 + 0.5);
  EXPECT_EQ(violation({{"memory", NAN}, {"val.recall", 0.6}}), INFINITY);
  EXPECT_EQ(violation({{"memory", 1}}), INFINITY);
  EXPECT_EQ(ranking.losses_at_report({}, {{"loss", 1}, {"memory", 1}}).violation, 0)
      << "recall may yet come";
}

TEST(Ranking, JudgesAReportWithEarlierMetricsAndWithTheMeanSoFar) {
  History history(
      config_of("score = 'mean'", {"sweep.metric=['loss', 'size']", "sweep.mode=['min', 'max']"})
          .objective);
  history.apply(Created{0, {}});
  history.apply(Reported{.epoch = 1, .metrics = {{"loss", 1}}});
  history.apply(Amended{.epoch = 1, .metrics = {{"size", 7}}});
  EXPECT_EQ(history.ranking().losses_at_report(history[0], {{"loss", 2}}), point(1.5, {-7}));
  history.apply(Reported{.epoch = 2, .metrics = {{"loss", 9}, {"size", 1}}});
  history.apply(Reported{.epoch = 2, .metrics = {{"loss", 3}, {"size", 5}}});  // After a resume.
  EXPECT_EQ(history.ranking().losses(history[0]), point(2, {-6}));
}

TEST(Objective, MistakesAreRefusedWithTheirRemedy) {
  const std::string two = "sweep.metric=['a', 'b']", modes = "sweep.mode=['min', 'MAX']";
  for (const auto& [overrides, remedy] : std::vector<std::pair<Overrides, std::string>>{
           {{two}, "has 1 mode for 2 metrics"},
           {{modes}, "has 2 modes for 1 metric"},
           {{two, "sweep.mode=['min', 'maximize']"}, "did you mean max?"},
           {{"sweep.metric=['a', 'a']", modes}, "names a twice"},
           {{"sweep.metric=[]", "sweep.score=mean"}, "sweep.metric is missing"},
           {{"sweep.constraints.memory=8000"}, "write a rule with <"},
           {{"sweep.constraints=['memory <= 8000']"}, "write a rule with <"},
           {{two, modes, "scheduler.algorithm=median"}, "use asha"},
           {{"sweep.score=mean", "scheduler.algorithm=pbt"}, "use asha"}}) {
    try {
      config_of("", overrides);
      ADD_FAILURE() << remedy;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(remedy), std::string::npos) << error.what();
    }
  }
}

TEST(ParetoAsha, LetsTheBestByAnyMetricGoOnAndStopsTheDominated) {
  Asha asha(Rungs(1, 2, 10), false);
  for (TrialId trial = 0; trial < 5; ++trial) asha.observe(trial, {1, point(trial, {4.0 - trial})});
  EXPECT_EQ(asha.judge(9, {1, point(100, {-1})}), Verdict::proceed);
  EXPECT_EQ(asha.judge(9, {1, point(-1, {100})}), Verdict::proceed);
  EXPECT_EQ(asha.judge(9, {1, point(1, {1})}), Verdict::proceed);
  EXPECT_EQ(asha.judge(9, {1, point(1, {3.5})}), Verdict::stop);
  EXPECT_EQ(asha.judge(9, {1, point(-1, {-1}, 0.01)}), Verdict::stop);
  EXPECT_EQ(asha.judge(9, {1, point(INFINITY, {-1})}), Verdict::stop);
}

TEST(PromotingAsha, PromotesBothEndsOfAFront) {
  PromotingAsha asha(Rungs(1, 2, 10), false);
  const std::vector all{point(5, {5}), point(1, {9}), point(6, {6}), point(9, {1})};
  for (TrialId trial = 0; trial < 4; ++trial) {
    asha.observe(trial, {1, all[trial]});
    asha.park({.id = trial});
  }
  for (const TrialId expected : {1, 3}) {
    ASSERT_EQ(asha.promotion(true), expected);
    asha.unpark(expected);
  }
  EXPECT_EQ(asha.promotion(true), std::nullopt);
}

// One slot trains 80 trials. It returns the promotions in order, and the most trials ever paused.
std::pair<std::vector<TrialId>, int> promotions(int seed, bool stops_the_hopeless) {
  constexpr int trials = 80, last_epoch = 27;
  PromotingAsha asha(Rungs(1, 3, last_epoch));
  std::vector<int> epochs;
  std::vector<TrialId> order;
  int unended = trials, paused = 0, most_paused = 0;
  while (asha.promotion(true) || epochs.size() < trials) {
    const auto promoted = asha.promotion(true);
    const TrialId trial = promoted.value_or(epochs.size());
    promoted ? order.push_back(trial) : epochs.push_back(0);
    asha.unpark(trial);
    epochs[trial] = promoted ? 3 * epochs[trial] : 1;
    asha.observe(trial, {epochs[trial], Random(seed).fork(trial).fork(epochs[trial]).uniform()});
    const auto end = [&](TrialId ended) {
      asha.unpark(ended);
      asha.forget(ended);
      --unended;
      --paused;
    };
    paused += promoted ? 0 : 1;
    epochs[trial] < last_epoch ? asha.park({.id = trial}) : end(trial);
    while (const auto unpromotable = stops_the_hopeless ? asha.unpromotable(unended) : std::nullopt)
      end(*unpromotable);
    most_paused = std::max(most_paused, paused);
  }
  return {order, most_paused};
}

TEST(PromotingAsha, StoppingTheHopelessChangesNoPromotion) {
  for (int seed = 0; seed < 30; ++seed) {
    const auto [order, most_paused] = promotions(seed, true);
    const auto [reference, all_paused] = promotions(seed, false);
    ASSERT_EQ(order, reference) << seed;
    EXPECT_LT(most_paused, 0.6 * all_paused) << seed;
  }
}

TEST(Pbt, MutationsMeetTheRequirementsAndDeriveAgain) {
  const Space space = config_of(R"(trials = 2
    [params]
    a.uniform = [0, 1]
    b.uniform = [0, 1]
    half.expr = "a / 2"
    [search]
    require = "half > b")")
                          .space;
  const Pbt pbt(space, 0, {.mutate = {"a", "b"}});
  Random random(0);
  Params params = space.with_derived({{"a", {0.5}}, {"b", {0.2}}});
  for (int round = 0; round < 200; ++round) {
    const Params next = pbt.mutated(params, random);
    ASSERT_NE(next, std::exchange(params, next));
    ASSERT_EQ(params[2].value, Value{*as<double>(params[0].value) / 2});
    ASSERT_GT(*as<double>(params[2].value), *as<double>(params[1].value));
  }
}

}  // namespace ranking_test
}  // namespace hpsweep
