// What every searcher that learns must honour: several metrics, constraints, a guess and the space.
#include <gtest/gtest.h>

#include "tests/sweep/policy/search/toy_problems.hpp"

namespace hpsweep::toy {
namespace {

class Goals : public testing::TestWithParam<std::string> {
 protected:
  static std::string text(const std::string& params, const std::string& sweep = "", int seed = 0,
                          const std::string& search = "") {
    return config_text(params, fmt::format("algorithm = '{}'\n{}", GetParam(), search), seed,
                       "mode = 'min'\ntrials = 1000\n" + sweep);
  }
  // The others need more trials than the Gaussian process.
  static int trials(int for_gp) { return GetParam() == "gp" ? for_gp : 6 * for_gp; }
};

class AnyLearner : public Goals {};

const auto name_of = [](const auto& tested) { return tested.param; };
INSTANTIATE_TEST_SUITE_P(Search, Goals, testing::Values("gp", "tpe"), name_of);
INSTANTIATE_TEST_SUITE_P(Search, AnyLearner, testing::Values("gp", "tpe", "cmaes"), name_of);

// Every point with y = 0.3 is on the front.
TEST_P(Goals, SpreadAlongTheFrontOfSeveralMetrics) {
  for (const int metrics : {2, 3, 4}) {
    std::string config = text(plane), names = "'loss'", modes = "'min'";
    for (int m = 1; m < metrics; ++m) {
      names += fmt::format(", 'm{}'", m);
      modes += ", 'max'";
    }
    config.replace(config.find("'loss'"), 6, "[" + names + "]");
    config.replace(config.find("'min'"), 5, "[" + modes + "]");
    const auto function = [&](const Params& params) {
      const double x = number(params, "x"), off = 3 * std::pow(number(params, "y") - 0.3, 2);
      Outcome outcome(x * x + off);
      for (int m = 1; m < metrics; ++m) {
        outcome.others.push_back({fmt::format("m{}", m), -std::pow(x - 1.0 / m, 2) - off});
      }
      return outcome;
    };
    Sweep sweep(config);
    sweep.run(trials(12), function);
    const std::vector<Params> late = sweep.run(trials(16), function);
    EXPECT_GT(share(late, [](const Params& p) { return std::abs(number(p, "y") - 0.3) < 0.12; }),
              0.5)
        << metrics;
    EXPECT_NEAR(share(late, on_the_right), 0.5, 0.4) << metrics;
  }
}

TEST_P(AnyLearner, FindsTheBestFeasiblePoint) {
  const auto function = [](const Params& params) {
    Outcome outcome = bowl(params);
    outcome.others = {{"memory", 1000 * number(params, "x")}};
    return outcome;
  };
  Sweep sweep(text(plane, "constraints.memory = '<= 100'"));
  sweep.run(trials(30), function);
  EXPECT_NEAR(sweep.best(), 0.49, 0.02);
}

TEST_P(AnyLearner, StartsNearAGuessAndRecoversFromAWrongOne) {
  const auto guessing = [](double x, double y) {
    return fmt::format(
        "x = {{ uniform = [0, 1], guess = {} }}\ny = {{ uniform = [0, 1], guess = {} }}", x, y);
  };
  const auto early_loss = [](const std::string& params) {
    return median([&](int seed) {
      double sum = 0;
      const std::vector<Params> first = Sweep(text(params, "", seed)).run(5, bowl);
      for (std::size_t i = 1; i < first.size(); ++i) sum += bowl(first[i]).score;
      return sum;
    });
  };
  EXPECT_LT(early_loss(guessing(0.8, 0.3)), 0.7 * early_loss(plane));
  Sweep misled(text(guessing(0.05, 0.95)));
  misled.run(trials(30), bowl);
  EXPECT_LT(misled.best(), 1e-3);
}

TEST_P(AnyLearner, LearnsWithinARequirement) {
  Sweep sweep(text(plane, "", 0, "require = 'x <= y'"));
  for (const Params& params : sweep.run(trials(25), bowl))
    ASSERT_LE(number(params, "x"), number(params, "y"));
  EXPECT_NEAR(sweep.best(), 0.125, 0.02);
}

constexpr const char* finite = R"(
  kind = { choice = ["a", "b", "b", "c"] }
  x = { logint = [1, 6] }
  y = { uniform = [0, 0.2], step = 0.1, when = { kind = "a" } })";

TEST_P(AnyLearner, TriesEachPointOnceAndThenEnds) {
  const auto function = [](const Params& params) { return number(params, "x"); };
  for (const int slots : {1, 8}) {
    const auto all = Sweep(text(finite)).run(100, function, slots);
    EXPECT_EQ(all.size(), 6 * 3 + 6 + 6);
    EXPECT_EQ(distinct(all), all.size());
  }
  EXPECT_EQ(Sweep(text(finite, "", 0, "require = 'x % 3 == 0'")).run(100, function).size(), 10);
}

TEST_P(AnyLearner, FillsAPopulationFromASmallSpace) {
  const auto searcher = read_stored_config(text("x = { int = [1, 2] }", "epochs = 4", 0,
                                                "[scheduler]\nalgorithm = 'pbt'\nmutate = 'x'"))
                            .make_searcher();
  for (TrialId id = 0; id < 5; ++id) {
    const auto params = searcher->suggest(id);
    ASSERT_TRUE(params);
    searcher->observe({.id = id, .params = *params});
  }
}

TEST(BlindSearchers, WarnThatTheyWillRepeatPoints) {
  for (const std::string search : {"algorithm = 'random'", "algorithm = 'sobol'"}) {
    EXPECT_EQ(read_stored_config(config_text(finite, search)).warnings.size(), 1);
    EXPECT_EQ(read_stored_config(config_text(plane, search)).warnings.size(), 0);
  }
}

}  // namespace
}  // namespace hpsweep::toy
