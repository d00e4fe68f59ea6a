// What a sweep's scores advise. tests/launcher/test_next_steps.py runs the advised commands.
#include "sweep/analysis/next_steps.hpp"

#include <gmock/gmock.h>

#include <set>

#include "sweep/analysis/lead.hpp"
#include "sweep/analysis/progress.hpp"
#include "sweep/analysis/widening.hpp"
#include "sweep/config/params.hpp"
#include "sweep/history/repeats.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace next_steps_test {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Edge = ParameterImportance::Edge;
using Curve = std::vector<double>;

// A history that is written record by record, with random points.
struct Recorded {
  explicit Recorded(const std::string& keys, const std::string& job = "", int ranks = 1)
      : config(config_of("name = 'c'\n" + keys)), history(config.objective) {
    history.apply(Launched{
        .job = job, .ranks = ranks, .slots = ranks, .config = preamble + "name = 'c'\n" + keys});
  }

  void add(const std::function<Curve(const Params&)>& train,
           TrialState state = TrialState::completed) {
    const TrialId id = history.size(), configuration = id / config.repeats;
    const Params params = sample(config.space, Random(configuration));
    config.repeats > 1 ? history.apply(Repeated{id, configuration, id % config.repeats, params})
                       : history.apply(Created{id, params});
    history.apply(Started{id});
    int epoch = 0;
    for (const double loss : train(params))
      history.apply(Reported{.trial = id, .epoch = ++epoch, .metrics = {{"loss", loss}}});
    history.apply(Ended{.trial = id, .state = state});
  }
  void add(const Curve& curve, TrialState state = TrialState::completed) {
    add([&](const Params&) { return curve; }, state);
  }
  // `loss` takes the parameter x.
  void search(double (*loss)(double)) {
    while (history.size() < config.trials)
      add([&](const Params& params) { return Curve{loss(*as_number(*find_named(params, "x")))}; });
  }

  [[nodiscard]] std::vector<std::string> commands() const {
    std::vector<std::string> found;
    for (const NextStep& step : next_steps(config, history, CommandLines(config.directory, history),
                                           parameter_importances(config, history).shares, false))
      found.push_back(step.command);
    return found;
  }

  Config config;
  History history;
};

// Trials stop after their first epoch, unless they are among the best third there.
Importances importances_of(const std::function<Curve(double x, double y)>& train) {
  Recorded sweep("trials = 90\n[params]\nx.uniform = [0, 1]\ny.uniform = [0, 1]");
  const auto curve_of = [&](int trial) {
    const Params params = sample(sweep.config.space, Random(trial));
    return train(*as_number(*find_named(params, "x")), *as_number(*find_named(params, "y")));
  };
  std::multiset<double> early;
  for (int trial = 0; trial < 90; ++trial) early.insert(curve_of(trial)[0]);
  for (int trial = 0; trial < 90; ++trial) {
    const Curve curve = curve_of(trial);
    const bool goes_on = curve[0] < *std::next(early.begin(), 30);
    goes_on ? sweep.add(curve) : sweep.add(Curve{curve[0]}, TrialState::stopped);
  }
  return parameter_importances(sweep.config, sweep.history);
}

TEST(Importance, CountsStoppedTrialsWhereEarlyScoresForetellTheFinalOnes) {
  const auto found =
      importances_of([](double x, double y) { return Curve{5 + x + y / 9, x + y / 9}; });
  ASSERT_EQ(found.shares.size(), 2U) << found.why_none;
  EXPECT_EQ(found.shares[0].parameter, "x");
  EXPECT_GT(found.shares[0].importance, 0.9);
}

TEST(Importance, GivesNoneWhereAParameterMattersOnlyEarly) {
  for (const double final_share : {0.0, 0.1, -1.0}) {
    const auto found =
        importances_of([&](double x, double y) { return Curve{9 * x + y, final_share * x + y}; });
    EXPECT_THAT(found.shares, IsEmpty()) << final_share;
    EXPECT_THAT(found.why_none, HasSubstr("stopped early"));
  }
}

std::string wider(const std::string& range, Edge edge) {
  const auto found = widened(config_of("trials = 9\n[params]\nx = " + range).space[0], edge);
  return found ? to_toml(declaration(*found)) : "";
}

TEST(Widening, CarriesOnARangeOrASeries) {
  const std::vector<std::tuple<std::string, Edge, std::string>> cases{
      {"{loguniform = [1e-4, 1e-2]}", Edge::high, "{loguniform = [1e-4, 0.1]}"},
      {"{loguniform = [1e-4, 1e-2]}", Edge::low, "{loguniform = [1e-5, 1e-2]}"},
      {"{uniform = [0, 0.2]}", Edge::high, "{uniform = [0, 0.3]}"},
      {"{uniform = [0.5, 0.9]}", Edge::high, "{uniform = [0.5, 0.95]}"},
      {"{uniform = [1, 9]}", Edge::low, "{uniform = [0.25, 9]}"},
      {"{int = [2, 8]}", Edge::low, "{int = [1, 8]}"},
      {"{int = [64, 256], step = 64}", Edge::high, "{int = [64, 320], step = 64}"},
      {"{choice = [32, 64, 128]}", Edge::high, "{choice = [32, 64, 128, 256]}"},
      {"{choice = [2, 3, 4]}", Edge::low, "{choice = [1, 2, 3, 4]}"},
      {"{choice = [0.9, 0.99, 0.999]}", Edge::high, "{choice = [0.9, 0.99, 0.999, 0.9995]}"}};
  for (const auto& [range, edge, expected] : cases) {
    EXPECT_EQ(wider(range, edge),
              to_toml(declaration(config_of("trials = 9\n[params]\nx = " + expected).space[0])));
  }
}

TEST(Widening, StopsAtNaturalBounds) {
  EXPECT_EQ(wider("{uniform = [0, 0.5]}", Edge::low), "");
  EXPECT_EQ(wider("{uniform = [0.5, 1]}", Edge::high), "");
  EXPECT_EQ(wider("{int = [1, 8]}", Edge::low), "");
  EXPECT_EQ(wider("{int = [64, 256], step = 64}", Edge::low), "");
  EXPECT_EQ(wider("{choice = [1, 2, 4]}", Edge::low), "");
}

const std::string one_range = "trials = 100\n[params]\nx.uniform = [2, 4]\n";

TEST(NextSteps, AreNoneIfTheOptimumIsInside) {
  Recorded sweep(one_range);
  sweep.search([](double x) { return std::abs(x - 3); });
  EXPECT_THAT(sweep.commands(), IsEmpty());
}

TEST(NextSteps, WidenACrowdedEdgeWithTheSweepsOwnLauncher) {
  const auto command = [](const std::string& more, const std::string& job, int ranks) {
    Recorded sweep(one_range + more, job, ranks);
    sweep.search([](double x) { return x; });
    return sweep.commands().at(0);
  };
  const std::string change =
      "/project/runs/c/config.toml --accept-changes --set 'params.x={ uniform = [1.0, 4.0] }' "
      "--set sweep.trials=150";
  EXPECT_EQ(command("", "", 1), "hpsweep " + change);
  EXPECT_EQ(command("", "", 4), "hpsweep --ranks 4 " + change);
  EXPECT_EQ(command("", "77", 4), "srun hpsweep " + change);
  EXPECT_EQ(command("[slurm]\nnodes = 1", "77", 4), "hpsweep sbatch " + change + " | sbatch");
  EXPECT_EQ(command("[stop]\nsweep.loss = '< 3'", "", 1), "");  // No further trial would run.
}

TEST(NextSteps, FixAParameterThatDoesNothingIfTheConfigAllowsIt) {
  for (const std::string more : {"", "[search]\npoints = [{c = 'a'}, {c = 'b'}]"}) {
    Recorded sweep(one_range + "c.choice = ['a', 'b']\n" + more);
    sweep.search([](double x) { return std::abs(x - 3); });
    const std::string command = sweep.commands().at(0);
    EXPECT_EQ(command.find("--set 'params.c=\"") != command.npos, more.empty()) << command;
  }
}

TEST(Lead, IsJudgedByRepeatsFoldsOrJitter) {
  const auto rivals = [](const std::string& keys, const std::vector<Curve>& curves) {
    Recorded sweep(keys + one_range);
    for (const Curve& curve : curves) sweep.add(curve);
    const auto lead = lead_of_winner(sweep.history, sweep.config.repeats);
    return lead ? lead->rivals : -1;
  };
  EXPECT_EQ(rivals("repeats = 2\n", {{1}, {2}, {1.5}, {2.5}, {90}, {91}}), 1);
  EXPECT_EQ(rivals("repeats = 2\n", {{1}, {1.1}, {5}, {5.1}}), 0);
  // The folds differ widely, but the first trial is ahead on each of them.
  EXPECT_EQ(rivals("score = 'mean'\n", {{1, 5, 9}, {1.1, 5.11, 9.1}}), 0);
  EXPECT_EQ(rivals("score = 'mean'\n", {{1, 5, 9}, {2, 4.5, 9}}), 1);
  EXPECT_EQ(rivals("", {{9, 5, 2, 3, 2, 1}, {9, 5, 3, 1, 3, 2}, {99, 99, 99, 99, 99, 99}}), 1);
  EXPECT_EQ(rivals("", {{32, 16, 8, 4, 2, 1}, {32, 16, 8, 4, 2, 1.01}}), 0);
  EXPECT_EQ(rivals("", {{1}, {1.01}}), -1);
}

TEST(Repeats, ThatWereStoppedAfterAnEasyFoldDoNotWin) {
  Recorded sweep("repeats = 2\nscore = 'mean'\n" + one_range);
  sweep.add({1, 5});
  sweep.add({1, 7});
  sweep.add(Curve{2}, TrialState::stopped);
  sweep.add(Curve{3}, TrialState::stopped);
  EXPECT_EQ(winner(sweep.history, 2).value().score, 3.5);
  EXPECT_EQ(improvements(sweep.history, 2, {1, 2, 3, 4}).back().score, 3.5);
  EXPECT_FALSE(lead_of_winner(sweep.history, 2));
}

TEST(NextSteps, ShareAnIdleGpuAsItsFindingSays) {
  for (const double busy_seconds : {5, 80}) {
    Recorded sweep(one_range, "", 2);
    sweep.add(Curve{1});
    sweep.history.apply(GpuUsed{0, {100, busy_seconds, 700}});
    sweep.history.apply(Found{"gpu-underused", "", "set trial.gpus_per_rank = 0.25 and start 4"});
    if (busy_seconds == 80) {
      EXPECT_THAT(sweep.commands(), IsEmpty());
    } else {
      EXPECT_THAT(sweep.commands(), ElementsAre("hpsweep --ranks 8 /project/runs/c/config.toml "
                                                "--set trial.gpus_per_rank=0.25"));
    }
  }
}

TEST(NextSteps, CountTheRanksOnAGpuAsPlacementDoes) {
  Recorded sweep(one_range, "", 6);
  const std::string sixths =
      "trial.gpus_per_rank = 0.167\n" + sweep.history.jobs().last_launch()->config;
  sweep.history.apply(Launched{.ranks = 6, .slots = 6, .config = sixths});
  sweep.add(Curve{1});
  sweep.history.apply(GpuUsed{0, {100, 5, 700}});
  sweep.history.apply(Found{"gpu-underused", "", "set trial.gpus_per_rank = 0.1 and start 10"});
  EXPECT_THAT(sweep.commands(), ElementsAre(HasSubstr("hpsweep --ranks 10 ")));
}

TEST(Progress, FindsTheRungsAndTheImprovements) {
  Recorded sweep(one_range);
  sweep.add({5, 4, 3, 3});
  EXPECT_THAT(comparable_progress(sweep.history, 8), IsEmpty());
  sweep.add(Curve{6}, TrialState::stopped);
  sweep.add({5, 2}, TrialState::stopped);
  sweep.add({0, 0, 0}, TrialState::failed);
  EXPECT_THAT(comparable_progress(sweep.history, 8), ElementsAre(1, 2, 4));
  EXPECT_THAT(sweep.commands(), ElementsAre(HasSubstr("--retry-failed")));
  std::vector<double> scores;
  for (const Improvement& step : improvements(sweep.history, 1, {2, 1, 4, 3}))
    scores.push_back(step.score);
  EXPECT_THAT(scores, ElementsAre(6, 3, 2));
}

}  // namespace next_steps_test
}  // namespace hpsweep
