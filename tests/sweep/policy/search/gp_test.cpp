#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sweep/policy/numerics/normal.hpp"
#include "sweep/policy/search/acquisition.hpp"
#include "sweep/policy/search/observations.hpp"
#include "tests/sweep/policy/search/toy_problems.hpp"

namespace hpsweep::toy {
namespace {

constexpr const char* gp = "algorithm = 'gp'";
constexpr auto average = GaussianProcess::FarAway::average;

GaussianProcess::Data measured(int count, double (*function)(const Point&)) {
  GaussianProcess::Data data{{true, true}};
  Random random(1);
  for (int i = 0; i < count; ++i) {
    data.inputs.push_back({random.uniform(), random.uniform()});
    data.values.push_back(function(data.inputs.back()));
  }
  return data;
}

double best_after(int trials, const std::string& params, const Function& function, int slots = 1) {
  return median(
      [&](int seed) {
        Sweep sweep(config_text(params, gp, seed));
        sweep.run(trials, function, slots);
        return sweep.best();
      },
      3);
}

TEST(NormalTails, JoinThePlainFormulas) {
  EXPECT_NEAR(log_normal_cdf(-20 + 1e-9), log_normal_cdf(-20 - 1e-9), 1e-3);
  EXPECT_NEAR(log_normal_improvement(-20 + 1e-9), log_normal_improvement(-20 - 1e-9), 1e-3);
  EXPECT_GT(log_normal_improvement(-1e3), log_normal_improvement(-1e4));
}

TEST(GaussianProcess, LearnsWhichAxisMattersAndPredictsAlongIt) {
  const auto data = measured(25, [](const Point& x) { return std::sin(6 * x[0]); });
  const auto fitted = GaussianProcess::fit(data);
  EXPECT_GT(fitted[1], fitted[0] + 2);
  const GaussianProcess model(data, fitted, {}, average);
  EXPECT_NEAR(model.predict({{0.4, 0.1}})[0].mean, model.warp().apply(std::sin(2.4)), 0.01);
}

TEST(GaussianProcess, LosesItsDoubtButNotItsMeanWhereATrialIsRunning) {
  const auto data = measured(6, [](const Point& x) { return x[0] * x[1]; });
  const auto fitted = GaussianProcess::fit(data);
  const Point corner{1, 0};
  const auto before = GaussianProcess(data, fitted, {}, average).predict({corner})[0];
  const auto after = GaussianProcess(data, fitted, {corner}, average).predict({corner})[0];
  EXPECT_NEAR(after.mean, before.mean, 1e-9);
  EXPECT_LT(after.deviation, before.deviation / 100);
}

TEST(Acquisition, IsTheHypervolumeGainThatIntegrationGives) {
  Models models;
  for (const auto& data : {measured(5, [](const Point& x) { return std::sin(90 * x[0]); }),
                           measured(5, [](const Point& x) { return std::sin(90 * x[1]); })}) {
    models.metrics.emplace_back(data, GaussianProcess::fit(data), std::vector<Point>(), average);
  }
  Random random(0);
  // With one incumbent, the gain is the candidate's box less the part that both dominate.
  const Point incumbent{0.5, 0.5}, candidate{0.3, 0.9};
  const double worth = Acquisition(models, {incumbent}, random)({candidate})[0];
  double own = 1, shared = 1;
  for (const GaussianProcess& model : models.metrics) {
    const Warp& warp = model.warp();
    const double held = warp.height(model.means({incumbent})[0]);
    const double reference = held + 0.1 * std::abs(warp.height(0) - held);
    const auto [mean, deviation] = model.predict({candidate})[0];
    double own_side = 0, shared_side = 0;
    for (int step = -8000; step <= 8000; ++step) {
      const double t = step / 1000.0, chance = std::exp(log_normal_pdf(t)) / 1000;
      const double value = warp.height(mean + deviation * t);
      own_side += chance * std::max(0.0, reference - value);
      shared_side += chance * std::max(0.0, reference - std::max(value, held));
    }
    own *= own_side;
    shared *= shared_side;
  }
  EXPECT_NEAR(worth, std::log(own - shared), 0.01);
}

TEST(FinalLosses, PlaceAStoppedTrialAsItStoodAtItsLastEpoch) {
  const Config config = read_stored_config(config_text(plane));
  const Learning learning{config.space, Ranking(config.objective)};
  const auto trial = [&](TrialState state, const std::vector<double>& losses) {
    TrialRecord record{.state = state, .score = losses.back(), .score_metric = 0};
    for (const double loss : losses)
      record.rows.push_back({.epoch = record.epochs() + 1, .values = {{0, loss}}, .judged = loss});
    return std::make_shared<Observation>(record, Cube(config.space), learning);
  };
  using enum TrialState;
  EXPECT_THAT(final_losses({trial(completed, {10, 5, 1}), trial(completed, {30, 20, 3}),
                            trial(stopped, {20}), trial(stopped, {34}), trial(failed, {0})}),
              testing::ElementsAre(1, 3, 2, 7, testing::IsNan()));
}

TEST(Gp, FindsTheBottomOfABowlInAFewTrials) {
  EXPECT_LT(best_after(20, plane, bowl), 1e-4);  // Random search gets to 1e-2.
  EXPECT_LT(best_after(32, plane, bowl, 8), 1e-4);
}

TEST(Gp, TakesLossesThatSpanDecades) {
  const auto steep = [](const Params& params) { return std::expm1(40 * bowl(params).score); };
  EXPECT_LT(best_after(25, plane, steep), 1e-2);
  const auto extreme = [](const Params& params) {
    return on_the_right(params) ? bowl(params).score : 1.7e308;
  };
  EXPECT_LT(best_after(30, plane, extreme), 0.05);
}

TEST(Gp, FindsTheBestBranchOfAMixedSpace) { EXPECT_LT(best_after(45, mixed, network), 0.02); }

TEST(Gp, TunesAnOptionThatIsBehind) { EXPECT_LT(best_after(40, optimizers, shifted_rate), 0.01); }

TEST(Gp, ClosesInOnACliffAndIsNotMisledByChanceFailures) {
  const auto cliff = [](const Params& params) {
    return number(params, "x") > 0.82 ? std::nan("") : bowl(params).score;
  };
  EXPECT_LT(best_after(30, plane, cliff), 1e-3);
  int calls = 0;
  const auto flaky = [&](const Params& params) {
    return ++calls % 4 == 0 ? Outcome(0, TrialState::failed) : bowl(params);
  };
  EXPECT_LT(best_after(30, plane, flaky), 1e-3);
}

TEST(Gp, AvoidsWhatFails) {
  Sweep sweep(config_text(plane, gp));
  const auto function = [](const Params& params) {
    return on_the_right(params) ? std::nan("")
                                : std::hypot(number(params, "x") - 0.2, number(params, "y") - 0.3);
  };
  sweep.run(15, function);
  EXPECT_LT(share(sweep.run(25, function), on_the_right), 0.25);
}

TEST(Gp, KeepsLookingWhenAllTrialsFailOrTie) {
  const auto failing = [](const Params&) { return Outcome(0, TrialState::failed); };
  EXPECT_EQ(distinct(Sweep(config_text(plane, gp)).run(20, failing)), 20);
  EXPECT_EQ(distinct(Sweep(config_text(plane, gp)).run(20, flat)), 20);
}

TEST(Gp, MaximisesAsItMinimises) {
  const auto hill = [](const Params& params) { return -bowl(params).score; };
  EXPECT_TRUE(Sweep(config_text(plane, gp, 0, "mode = 'max'\ntrials = 10000")).run(12, hill) ==
              Sweep(config_text(plane, gp)).run(12, bowl));
}

// Those that were stopped have the lower losses, but of an earlier epoch.
TEST(Gp, NeverComparesLossesAcrossEpochs) {
  Sweep sweep(config_text(plane, gp));
  const auto function = [](const Params& params) {
    const double loss = std::hypot(number(params, "x") - 0.2, number(params, "y") - 0.3);
    return on_the_right(params) ? Outcome(loss - 5, TrialState::stopped)
                                : Outcome(loss, TrialState::completed, 4);
  };
  sweep.run(10, function);
  EXPECT_LT(share(sweep.run(15, function), on_the_right), 0.25);
}

// Past 50 trials it fits less often, and past 256 it forgets some.
TEST(Gp, ResumesAsIfItHadNeverStopped) {
  const std::string text = config_text(mixed, "algorithm = 'gp'\nstartup = 290");
  const auto function = [](const Params& params) {
    return number(params, "lr") > 0.05 ? Outcome(0, TrialState::failed) : network(params);
  };
  Sweep first(text);
  first.run(150, function, 4);
  first.study().retry_failed();
  first.run(150, function, 4);
  first.run(100, function, 0);  // Ends those that are running.
  Sweep second(read_stored_config(text), "", first.journal());
  EXPECT_TRUE(first.run(4, function, 2) == second.run(4, function, 2));
}

TEST(Auto, IsTheDefaultAndHandsOverFromGpToTpe) {
  EXPECT_EQ(read_stored_config(config_text(plane)).search.name, "auto");
  const auto suggestion = [](const std::string& params, const std::string& search, TrialId next) {
    const Config config = read_stored_config(config_text(params, search));
    const auto searcher = config.make_searcher();
    for (TrialId id = 0; id < next; ++id) {
      const Params point = sample(config.space, Random(id));
      searcher->observe({.id = id,
                         .state = TrialState::completed,
                         .params = point,
                         .score = as_number(point[0].value)});
    }
    return searcher->suggest(next).value();
  };
  const std::string tpe = "algorithm = 'tpe'";
  EXPECT_TRUE(suggestion(plane, "", 249) == suggestion(plane, gp, 249));
  EXPECT_TRUE(suggestion(plane, "", 250) == suggestion(plane, tpe, 250));
  EXPECT_TRUE(suggestion(axes(31), "", 20) == suggestion(axes(31), tpe, 20));
}

}  // namespace
}  // namespace hpsweep::toy
