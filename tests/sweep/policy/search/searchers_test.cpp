#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "sweep/policy/search/sobol.hpp"
#include "sweep/study/configure.hpp"
#include "tests/sweep/policy/search/toy_problems.hpp"

namespace hpsweep::toy {
namespace {

TEST(Cube, GivesBackTheDiscreteValuesItWasGiven) {
  const Cube cube(read_stored_config(config_text(mixed)).space);
  for (int seed = 0; seed < 500; ++seed) {
    const Params params = sample(cube.space(), Random(seed));
    const Params back = cube.decode(cube.encode(params));
    ASSERT_EQ(back.size(), params.size());
    for (const auto& [name, value] : params) {
      if (name == "lr" || name == "momentum") {
        EXPECT_NEAR(number(back, name) / number(params, name), 1, 1e-12);
      } else {
        EXPECT_TRUE(*find_named(back, name) == value) << name;
      }
    }
  }
}

TEST(Sobol, StartsWithTheClassicPoints) {
  const SobolSequence sequence(2);
  const std::vector<Point> classic{{0, 0}, {0.5, 0.5}, {0.75, 0.25}, {0.25, 0.75}, {0.375, 0.375}};
  for (int i = 0; i < 5; ++i) EXPECT_EQ(sequence.at(i), classic[i]);
}

TEST(Sobol, HasJoeAndKuosNumbers) {
  // As in the sample output that they publish with them.
  EXPECT_EQ(SobolSequence(3).at(8), (Point{0.1875, 0.3125, 0.9375}));
  EXPECT_EQ(SobolSequence(4000).at(1), Point(4000, 0.5));
}

TEST(Sobol, CoversEachOfAThousandAxesEvenlyAndNoTwoAlike) {
  SobolSequence sequence(1000);
  sequence.scramble(Random(1));
  std::vector<std::vector<int>> cells(1000);
  for (int i = 0; i < 128; ++i) {
    const Point point = sequence.at(i);
    for (int axis = 0; axis < 1000; ++axis) cells[axis].push_back(point[axis] * 128);
  }
  for (const auto& column : cells) ASSERT_EQ(std::set(column.begin(), column.end()).size(), 128);
  EXPECT_EQ(std::set(cells.begin(), cells.end()).size(), 1000);
}

TEST(Sobol, FillsAnEightByEightGridInEveryPairOfTenAxes) {
  SobolSequence sequence(10);
  sequence.scramble(Random(2));
  for (int a = 0; a < 10; ++a) {
    for (int b = 0; b < a; ++b) {
      std::vector<int> counts(64);
      for (int i = 0; i < 1024; ++i) {
        const Point point = sequence.at(i);
        ++counts[static_cast<int>(point[a] * 8) * 8 + static_cast<int>(point[b] * 8)];
      }
      EXPECT_EQ(std::ranges::count(counts, 16), 64) << a << " and " << b;
    }
  }
}

TEST(Sobol, DependsOnTheSeedAndTheTrialAlone) {
  const auto fifth = [](const char* params, int seed) {
    return Value{read_stored_config(config_text(params, "algorithm = 'sobol'", seed))
                     .make_searcher()
                     ->suggest(5)
                     .value()};
  };
  const auto in_turn = Sweep(config_text(plane, "algorithm = 'sobol'")).run(6, bowl);
  EXPECT_TRUE(fifth(plane, 0) == Value{in_turn[5]});
  EXPECT_TRUE(fifth(plane, 0) == fifth("y = { uniform = [0, 1] }\nx = { uniform = [0, 1] }", 0));
  EXPECT_FALSE(fifth(plane, 0) == fifth(plane, 1));
}

TEST(Sobol, RepeatsNoPointOfASweepThatBeganOnAnotherSequence) {
  const auto searcher_with = [](int seed) {
    return read_stored_config(config_text("x = { int = [1, 8] }\ny = { int = [1, 8] }",
                                          "algorithm = 'sobol'", seed))
        .make_searcher();
  };
  const auto earlier = searcher_with(1), later = searcher_with(2);
  std::set<std::string> points;
  for (TrialId trial = 0; trial < 64; ++trial) {
    const Params params = (trial < 20 ? earlier : later)->suggest(trial).value();
    if (trial < 20) later->observe({.id = trial, .params = params});
    points.insert(to_toml({params}));
  }
  EXPECT_EQ(points.size(), 64);
  EXPECT_TRUE(later->suggest(64));
}

TEST(Sobol, KeepsToItsSequenceBesideGivenAndForbiddenPoints) {
  const Config config = read_stored_config(
      config_text("x = { int = [1, 4], guess = 2 }\ny = { int = [1, 4] }\nsum = { expr = 'x + y' }",
                  "algorithm = 'sobol'\npoints = [{ x = 1, y = 1 }]\nrequire = 'sum < 7'"));
  const auto observing = config.make_searcher(), blind = config.make_searcher();
  for (TrialId trial = 0; trial < 32; ++trial) {
    const Params params = observing->suggest(trial).value();
    EXPECT_TRUE(params == blind->suggest(trial)) << trial;
    observing->observe({.id = trial, .params = params});
  }
}

class Learner : public testing::TestWithParam<const char*> {
 protected:
  static std::string text(std::string_view params, int seed = 0, std::string_view more = "",
                          std::string_view sweep = "mode = 'min'\ntrials = 10000") {
    return config_text(params, fmt::format("algorithm = '{}'\n{}", GetParam(), more), seed, sweep);
  }

  // Where the trials go once it has had time to learn.
  static double late_share_on_the_right(const Function& function, std::string_view more = "") {
    return median([&](int seed) {
      Sweep sweep(text(plane, seed, more));
      sweep.run(50, function);
      return share(sweep.run(50, function), on_the_right);
    });
  }
};

INSTANTIATE_TEST_SUITE_P(Search, Learner, testing::Values("tpe", "cmaes"),
                         [](const auto& tested) { return tested.param; });

TEST_P(Learner, FindsTheBottomOfABowl) {
  for (const int slots : {1, 16}) {
    const double regret = median([&](int seed) {
      Sweep sweep(text(plane, seed));
      sweep.run(200, bowl, slots);
      return sweep.best();
    });
    EXPECT_LT(regret, 1e-4) << slots << " slots";  // Random search gets to 1e-3.
  }
}

TEST_P(Learner, FindsTheBestBranchAndStaysInTheSpace) {
  const Space space = read_stored_config(text(mixed)).space;
  const double regret = median([&](int seed) {
    Sweep sweep(text(mixed, seed));
    for (const Params& params : sweep.run(250, network)) {
      for (const Parameter& parameter : space) {
        const Value* value = find_named(params, parameter.name);
        EXPECT_EQ(value != nullptr, parameter.active(params));
        EXPECT_TRUE(!value || parameter.can_take(*value)) << to_json({params});
      }
    }
    return sweep.best();
  });
  EXPECT_LT(regret, 0.01);
}

TEST_P(Learner, MaximisesAsItMinimises) {
  const auto hill = [](const Params& params) { return -bowl(params).score; };
  EXPECT_TRUE(Sweep(text(plane, 0, "", "mode = 'max'\ntrials = 60")).run(60, hill) ==
              Sweep(text(plane)).run(60, bowl));
}

TEST_P(Learner, AvoidsWhatFailsOrDiverges) {
  for (const Outcome& bad :
       {Outcome(std::nan("")), Outcome(-HUGE_VAL), Outcome(-1, TrialState::failed)}) {
    const auto function = [&](const Params& params) {
      return on_the_right(params) ? bad : Outcome(std::abs(number(params, "y") - 0.3));
    };
    EXPECT_LT(late_share_on_the_right(function), 0.25) << bad.score;
  }
}

TEST_P(Learner, KeepsLookingWhenAllTrialsFailOrTie) {
  const auto failing = [](const Params&) { return Outcome(0, TrialState::failed); };
  EXPECT_EQ(distinct(Sweep(text(plane)).run(100, failing)), 100);
  EXPECT_EQ(distinct(Sweep(text(plane)).run(100, flat)), 100);
}

TEST_P(Learner, RanksAStoppedTrialByHowFarItGotUnlessAGoalMayHaveStoppedIt) {
  const auto function = [](const Params& params) {
    const double x = number(params, "x");
    return x > 0.5 ? Outcome(1 - x, TrialState::stopped) : Outcome(1 + x, TrialState::stopped, 4);
  };
  EXPECT_LT(late_share_on_the_right(function), 0.25);
  EXPECT_GT(late_share_on_the_right(function, "[stop]\ntrial.accuracy = '> 0.9'"), 0.75);
}

TEST_P(Learner, ResumesAsIfItHadNeverStopped) {
  const auto function = [](const Params& params) {
    return number(params, "lr") > 0.05 ? Outcome(0, TrialState::failed) : network(params);
  };
  for (const int before : {3, 40, 600}) {
    Sweep first(text(mixed));
    first.run(before / 2, function, 4);
    first.study().retry_failed();
    first.run(before - before / 2, function, 4);
    first.run(100, function, 0);  // Ends those that are running.
    Sweep second(read_stored_config(text(mixed)), "", first.journal());
    EXPECT_TRUE(first.run(30, function, 4) == second.run(30, function, 4)) << before;
  }
}

TEST_P(Learner, TakesFromNoParametersToAThousand) {
  EXPECT_EQ(Sweep(text("x = 1")).run(5, flat).size(), 1);
  EXPECT_EQ(distinct(Sweep(text("x = { choice = ['a', 'b'] }")).run(60, flat)), 2);
  EXPECT_EQ(distinct(Sweep(text("x = 1\ny = { int = [1, 9], when.x = 2 }")).run(60, flat)), 1);
  const auto first = [](const Params& params) { return number(params, "x0"); };
  EXPECT_EQ(distinct(Sweep(text(axes(1000))).run(30, first)), 30);
}

constexpr const char* tpe = "algorithm = 'tpe'";

TEST(Tpe, SpendsLittleOnARegionKnownToBeBad) {
  for (const double bad : {std::nan(""), 5.0}) {
    const auto function = [&](const Params& params) {
      return on_the_right(params)
                 ? bad
                 : std::hypot(number(params, "x") - 0.2, number(params, "y") - 0.3);
    };
    const double wasted = median([&](int seed) {
      Sweep sweep(config_text(plane, tpe, seed));
      sweep.run(100, function);
      return share(sweep.run(100, function), on_the_right);
    });
    EXPECT_LT(wasted, 0.15) << bad;
  }
}

TEST(Tpe, TunesAnOptionThatIsBehind) {
  int settled_wrongly = 0;
  for (int seed = 0; seed < 20; ++seed) {
    Sweep sweep(config_text(optimizers, tpe, seed));
    sweep.run(120, shifted_rate);
    settled_wrongly += sweep.best() >= 0.05 ? 1 : 0;
  }
  EXPECT_LE(settled_wrongly, 2);
}

TEST(Tpe, KeepsAwayFromRunningTrials) {
  const auto spacing = [](bool told) {
    return median([&](int seed) {
      const auto searcher = read_stored_config(config_text(plane, tpe, seed)).make_searcher();
      std::vector<Params> batch;
      for (TrialId id = 0; id < 36; ++id) {
        TrialRecord trial{.id = id, .params = searcher->suggest(id).value()};
        if (id < 20 || told) searcher->observe(trial);
        trial.state = TrialState::completed;
        trial.score = bowl(trial.params).score;
        if (id < 20) searcher->observe(trial);
        if (id >= 20) batch.push_back(trial.params);
      }
      double sum = 0;
      for (const Params& a : batch) {
        double nearest = 2;
        for (const Params& b : batch) {
          if (&a == &b) continue;
          nearest = std::min(nearest, std::hypot(number(a, "x") - number(b, "x"),
                                                 number(a, "y") - number(b, "y")));
        }
        sum += nearest;
      }
      return sum;
    });
  };
  EXPECT_GT(spacing(true), 1.15 * spacing(false));
}

TEST(Tpe, LeavesALocalMinimumAlongOneAxis) {
  const auto two_valleys = [](const Params& params) {
    double sum = 0;
    for (const auto& entry : params) {
      const double x = *as_number(entry.value);
      sum += std::min(std::pow(x - 1.2, 2), 0.2 + std::pow(x + 1, 2));
    }
    return sum;
  };
  EXPECT_LT(median([&](int seed) {
              Sweep sweep(config_text(axes(6), tpe, seed));
              sweep.run(400, two_valleys);
              return sweep.best();
            }),
            0.1);
}

TEST(Cmaes, LearnsANarrowSlantedValley) {
  const auto valley = [](const Params& params) {
    double sum = 0, along = 0;
    for (std::size_t i = 0; i < params.size(); ++i) {
      along += *as_number(params[i].value) - 0.5;
      sum += std::pow(10, i) * along * along;
    }
    return sum;
  };
  for (const int slots : {1, 64}) {
    Sweep sweep(config_text(axes(5), "algorithm = 'cmaes'"));
    sweep.run(slots == 1 ? 2000 : 8000, valley, slots);
    EXPECT_LT(sweep.best(), 1e-8) << slots << " slots";
  }
}

TEST(Cmaes, StartsAgainOnceItHasConverged) {
  Sweep sweep(config_text(plane, "algorithm = 'cmaes'"));
  sweep.run(300, bowl);
  EXPECT_LT(sweep.best(), 1e-8);
  EXPECT_GT(share(sweep.run(600, bowl), [](const Params& p) { return bowl(p).score > 1e-3; }),
            0.02);
}

}  // namespace
}  // namespace hpsweep::toy
