// The scheduler auto: its parts, and whole sweeps over made-up learning curves.
#include <gtest/gtest.h>

#include <cmath>

#include "sweep/policy/forecast/outlook.hpp"
#include "sweep/policy/schedule/ladder.hpp"
#include "sweep/study/study.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep::forecast_test {

std::vector<double> rungs_in_epochs(int epochs) {
  std::vector<double> rungs = ladder_for(1.0 / epochs);
  for (double& rung : rungs) rung = std::round(rung * epochs * 1e6) / 1e6;
  return rungs;
}

TEST(Ladder, RungsFallOnReportsWithoutRepeats) {
  EXPECT_EQ(rungs_in_epochs(1), std::vector<double>({1}));
  EXPECT_EQ(rungs_in_epochs(2), std::vector<double>({1, 2}));
  EXPECT_EQ(rungs_in_epochs(10), std::vector<double>({1, 2, 4, 7, 10}));
  EXPECT_EQ(rungs_in_epochs(1000), std::vector<double>({10, 25, 65, 160, 400, 700, 1000}));
}

TEST(Ladder, ReadingsAreInterpolatedAndRungsBeforeTheFirstReportAreSkipped) {
  const std::vector<double> rungs{0.1, 0.2, 0.5, 1};
  Ascent last, best;
  for (const auto& [share, loss] : {std::pair(0.25, 4.0), {0.75, 6.0}, {1.0, 3.0}}) {
    EXPECT_TRUE(last.advance(rungs, share, loss, false));
    best.advance(rungs, share, loss, true);
  }
  EXPECT_EQ(last.course().first_rung, 1U);
  EXPECT_EQ(last.course().readings, std::vector<Losses>({4.0, 5.0, 3.0}));
  EXPECT_EQ(best.course().readings, std::vector<Losses>({4.0, 4.0, 3.0}));
}

TEST(LossScale, KeepsTheOrderOfAnyLosses) {
  const Course course{.readings = {1e308, 5.0, 5.0, -1e308, Losses(INFINITY)}};
  const LossScale scale({&course}, true);
  EXPECT_DOUBLE_EQ(scale.level(-1e308), LossScale::least_level());
  EXPECT_LT(scale.level(-1e308), scale.level(5));
  EXPECT_LT(scale.level(5), scale.level(1e308));
  EXPECT_LT(scale.level(1e308), scale.level(INFINITY));
  EXPECT_TRUE(std::isfinite(scale.level(INFINITY)));
}

TEST(Chain, LearnsThatCurvesCross) {
  Chain::Data data{.ordered = {true}, .members = {{}, {}, {}}};
  for (std::size_t i = 0; i <= 10; ++i) {
    const double x = static_cast<double>(i) / 10;
    data.curves.push_back({{x}, {x, 0, -2 * x}});
    for (auto& members : data.members) members.push_back(i);
  }
  Chain::Fit fit(data.ordered);
  while (!fit.is_done()) fit.step(data);
  const auto forecasts =
      Chain(data, fit.hyperparameters()).forecast({{{0.15}, {0.15}}, {{0.85}, {0.85}}, {{0.85}}});
  EXPECT_NEAR(forecasts[0].mean, -0.3, 0.15);
  EXPECT_NEAR(forecasts[1].mean, -1.7, 0.15);
  EXPECT_NEAR(forecasts[2].mean, -1.7, 0.15);
  EXPECT_EQ(forecasts[1].variances.size(), 2U);
  EXPECT_EQ(forecasts[2].variances.size(), 3U);
}

double number(const Params& params, const std::string& name, double otherwise = 0) {
  const Value* value = find_named(params, name);
  return value ? as_number(*value).value() : otherwise;
}

// Of the final loss. It is 0 at x = 0.8, y = 0.25, far from the first trial.
double regret(const Params& params) {
  return std::pow(number(params, "x") - 0.8, 2) + std::pow(number(params, "y", 0.25) - 0.25, 2);
}

// Runs a sweep in simulated time, in which a full training takes a second by default.
struct Sweep {
  explicit Sweep(const Overrides& overrides,
                 const std::string& params = "x.uniform = [0, 1]\ny.uniform = [0, 1]")
      : config(config_of("[params]\n" + params, overrides)) {}

  // Until the sweep ends, or is killed at that time. A later call resumes it.
  Sweep& run(double killed_at = INFINITY) {
    study.emplace(config);
    searcher = config.make_searcher();
    for (const Record& record : journal) study->replay(record);
    study->launch({.time = now, .slots = slots});
    std::multimap<double, std::pair<TrialId, int>> epochs;
    while (now < killed_at) {
      if (config.budget) study->set_seconds_left(config.budget->seconds - now);
      study->new_trials().request_suggestions(slots - static_cast<int>(epochs.size()));
      if (const auto request = study->new_trials().take_search_request())
        study->new_trials().suggested(serve(*searcher, *request));
      if (const auto work = std::ssize(epochs) < slots ? study->next({}, now) : std::nullopt) {
        epochs.emplace(now + epoch_seconds(work->params), std::pair(work->trial, 1));
        continue;
      }
      if (epochs.empty()) break;
      const auto epoch = epochs.extract(epochs.begin());
      const auto [trial, count] = epoch.mapped();
      now = epoch.key();
      if (report(trial, count))
        epochs.emplace(now + epoch_seconds(history()[trial].params), std::pair(trial, count + 1));
    }
    std::ranges::move(study->take_records(), std::back_inserter(journal));
    return *this;
  }

  [[nodiscard]] double epoch_seconds(const Params& params) const {
    return seconds(params) / reports(params);
  }

  // Returns whether the trial goes on.
  bool report(TrialId trial, int epoch) {
    const Params params = history()[trial].params;
    if (fails(params)) return study->failed(trial, "it broke", now), false;
    const double share = 1.0 * epoch / reports(params), taken = epoch_seconds(params);
    trained += 1.0 / reports(params);
    EpochReport report{epoch, taken, metrics(params, share), share == 1 && has_limit()};
    if (const auto tokens = config.objective.progress.limit(params))
      report.extent = {1.0 * epoch, share * *tokens};
    if (config.budget && now + taken > config.budget->seconds) study->ask_to_stop(trial);
    const Verdict verdict = study->report(trial, report, TimeLeft::plenty, now).verdict;
    if (verdict == Verdict::proceed && share < 1) return true;
    study->returned(trial, now);
    return false;
  }

  [[nodiscard]] bool has_limit() const {
    return config.epochs || config.objective.progress.has_limit();
  }
  [[nodiscard]] const History& history() const { return study->history(); }
  [[nodiscard]] const TrialRecord& best() const { return history()[history().best(1).at(0)]; }
  [[nodiscard]] std::int64_t count(TrialState state) const {
    return history().trials().count(state);
  }

  Config config;
  int slots = 4;
  std::function<Metrics(const Params&, double share)> metrics = [](const Params& it, double share) {
    return Metrics{{"loss", regret(it) + 0.1 / std::sqrt(share)}};
  };
  std::function<int(const Params&)> reports = [](const Params&) { return 20; };
  std::function<double(const Params&)> seconds = [](const Params&) { return 1; };
  std::function<bool(const Params&)> fails = [](const Params&) { return false; };

  std::optional<Study> study;
  std::unique_ptr<Searcher> searcher;
  std::vector<Record> journal;
  double now = 0, trained = 0;
};

// 20 trainings on 4 slots. Without early stopping, random trials would get to about 0.01.
Overrides with_budget(Overrides more = {}) {
  more.insert(more.begin(), {"sweep.budget='5s'", "sweep.epochs=20"});
  return more;
}

void expect_success(const Sweep& sweep, double most_regret = 0.003) {
  EXPECT_EQ(sweep.best().state, TrialState::completed);
  EXPECT_LT(regret(sweep.best().params), most_regret);
  EXPECT_GT(sweep.count(TrialState::stopped), sweep.history().size() / 3);
}

TEST(Auto, IsTheDefaultOnlyForASearchWithABudget) {
  const auto scheduler = [](const Overrides& overrides, const char* x = "x.uniform = [0, 1]") {
    return Sweep(overrides, x).config.scheduler.name;
  };
  EXPECT_EQ(scheduler({"sweep.budget='1h'"}), "auto");
  EXPECT_EQ(scheduler({"sweep.trials=100"}), "fifo");
  EXPECT_EQ(scheduler({"sweep.budget='1h'", "sweep.repeats=2"}), "fifo");
  EXPECT_EQ(scheduler({"sweep.budget='1h'"}, "x = 1"), "fifo");
}

TEST(Auto, FindsAndFinishesAGoodTrialByEitherScoreOnAnyNumberOfSlots) {
  for (const char* score : {"sweep.score=last", "sweep.score=best"}) {
    for (const int slots : {1, 4, 16}) {
      SCOPED_TRACE(fmt::format("{} on {} slots", score, slots));
      Sweep sweep(with_budget({score, fmt::format("sweep.budget='{}s'", 2 + 16 / slots)}));
      sweep.slots = slots;
      expect_success(sweep.run());
    }
  }
}

TEST(Auto, LearnsThatTheSlowStartersWin) {
  Sweep sweep(with_budget({"sweep.budget='10s'"}));
  sweep.metrics = [](const Params& params, double share) {
    return Metrics{{"loss", (1 - share) * 3 * number(params, "x") + regret(params)}};
  };
  EXPECT_LT(regret(sweep.run().best().params), 0.02);
  EXPECT_EQ(sweep.best().state, TrialState::completed);
}

TEST(Auto, WhereTheLastEpochCountsALowLossOnTheWayIsNoResult) {
  Sweep sweep(with_budget({"sweep.budget='10s'"}));
  sweep.metrics = [](const Params& params, double share) {
    const double dip = 2 * (1 - number(params, "x")) * std::sin(std::numbers::pi * share);
    return Metrics{{"loss", regret(params) - dip}};
  };
  EXPECT_LT(regret(sweep.run().best().params), 0.02);
  EXPECT_EQ(sweep.best().state, TrialState::completed);
}

TEST(Auto, StartsNoTrialOnItsWayToBeTheBestThatTheBudgetCannotFinish) {
  for (int seed = 0; seed < 5; ++seed) {
    Sweep sweep(with_budget({"sweep.score=best", fmt::format("sweep.seed={}", seed)}));
    sweep.seconds = [](const Params& params) { return 0.1 + 3 * std::pow(number(params, "x"), 3); };
    EXPECT_EQ(sweep.run().best().state, TrialState::completed) << "seed " << seed;
  }
}

TEST(Auto, ComparesTrialsThatReportAtOtherIntervalsAndHaveOtherLimits) {
  Sweep sweep(
      {"sweep.budget='6s'", "sweep.progress=tokens", "sweep.max_progress.expr='1000 + 1000 * y'"});
  // The best trials report most often, so by the count of reports they would seem the worst.
  sweep.reports = [](const Params& it) { return 5 + static_cast<int>(40 * number(it, "x")); };
  expect_success(sweep.run(), 0.01);
}

TEST(Auto, LearnsTheLengthOfCodeThatEndsByItself) {
  expect_success(Sweep({"sweep.budget='6s'"}).run());
}

TEST(Auto, TrialsWithOneReportAreSearchedAsWithoutAScheduler) {
  for (const char* scheduler : {"scheduler.algorithm=auto", "scheduler.algorithm=fifo"}) {
    Sweep sweep({"sweep.trials=24", scheduler});
    sweep.reports = [](const Params&) { return 1; };
    EXPECT_LT(regret(sweep.run().best().params), 0.003);
    EXPECT_EQ(sweep.count(TrialState::completed), 24);
  }
}

TEST(Auto, KeepsAwayFromFailuresAndStopsDivergedTrials) {
  Sweep sweep(with_budget({"sweep.give_up_after=0"}));
  sweep.fails = [](const Params& params) { return number(params, "y") > 0.6; };
  sweep.metrics = [usual = sweep.metrics](const Params& params, double share) {
    return number(params, "x") < 0.3 ? Metrics{{"loss", NAN}} : usual(params, share);
  };
  expect_success(sweep.run());
  EXPECT_LT(sweep.count(TrialState::failed), sweep.history().size() / 5);
  for (TrialId trial = 0; trial < sweep.history().size(); ++trial) {
    const TrialRecord& record = sweep.history()[trial];
    EXPECT_TRUE(number(record.params, "x") >= 0.3 || record.epochs() <= 1);
  }
}

TEST(Auto, KeepsToConditionsAndRequirements) {
  Sweep sweep(with_budget({"search.require='x < 0.9'"}),
              "x.uniform = [0, 1]\nkind.choice = ['a', 'b']\n"
              "y = { uniform = [0, 1], when = { kind = 'b' } }");
  expect_success(sweep.run());
  for (TrialId trial = 0; trial < sweep.history().size(); ++trial) {
    const Params& params = sweep.history()[trial].params;
    EXPECT_LT(number(params, "x"), 0.9);
    EXPECT_EQ(find_named(params, "y") != nullptr,
              to_plain_text(*find_named(params, "kind")) == "b");
  }
}

Metrics with_size(const Params& params, double share) {
  return {{"loss", regret(params) + 0.1 / std::sqrt(share)}, {"size", number(params, "x")}};
}

TEST(Auto, FinishesTheBestTrialThatKeepsAConstraint) {
  Sweep sweep(with_budget({"sweep.constraints.size='<= 0.6'"}));
  sweep.metrics = with_size;
  EXPECT_EQ(sweep.run().best().state, TrialState::completed);
  EXPECT_LE(number(sweep.best().params, "x"), 0.6);
  EXPECT_LT(regret(sweep.best().params), 0.04 + 0.015);
}

TEST(Auto, IsNotMisledByAConstrainedValueThatMovesDuringTraining) {
  for (const char* bound : {"sweep.constraints.size='<= 0.5'", "sweep.constraints.size='>= 0.9'"}) {
    SCOPED_TRACE(bound);
    Sweep sweep(with_budget({bound, "sweep.budget='8s'"}));
    sweep.metrics = [](const Params& params, double share) {
      return Metrics{with_size(params, share)[0], {"size", share * number(params, "x")}};
    };
    const double best_x = std::string_view(bound).ends_with("0.5'") ? 0.5 : 0.9;
    EXPECT_EQ(sweep.run().best().state, TrialState::completed);
    EXPECT_NEAR(number(sweep.best().params, "x"), best_x, 0.05);
  }
}

TEST(Auto, FinishesTrialsAlongAParetoFront) {
  Sweep sweep(with_budget({"sweep.metric=['loss', 'size']", "sweep.mode=['min', 'min']"}));
  sweep.metrics = with_size;
  std::set<int> quarters;
  for (const TrialId trial : sweep.run().history().pareto_front()) {
    const TrialRecord& record = sweep.history()[trial];
    if (record.state == TrialState::completed)
      quarters.insert(static_cast<int>(4 * number(record.params, "x")));
  }
  EXPECT_GE(quarters.size(), 3U);
  for (TrialId trial = 0; trial < sweep.history().size(); ++trial)
    EXPECT_GE(regret(sweep.history()[trial].params), regret(sweep.best().params)) << trial;
  EXPECT_GT(sweep.count(TrialState::stopped), 0);
}

TEST(Auto, SearchesThirtyParametersAndStartsNearAGuess) {
  std::string idle;
  for (int axis = 0; axis < 28; ++axis) idle += fmt::format("p{}.uniform = [0, 1]\n", axis);
  expect_success(Sweep(with_budget(), idle + "x.uniform = [0, 1]\ny.uniform = [0, 1]").run(), 0.02);

  Sweep guessed({"sweep.trials=8", "sweep.epochs=20", "scheduler.algorithm=auto"},
                "x = { uniform = [0, 1], guess = 0.05 }");
  guessed.slots = 8;
  EXPECT_EQ(number(guessed.run().history()[0].params, "x"), 0.05);
  double sum = 0;
  for (TrialId trial = 1; trial < 8; ++trial) sum += number(guessed.history()[trial].params, "x");
  EXPECT_LT(sum / 7, 0.35);
}

TEST(Auto, JudgesTheTrialsOfAnyOtherSearcher) {
  for (const char* searcher : {"random", "tpe"}) {
    SCOPED_TRACE(searcher);
    expect_success(Sweep(with_budget({fmt::format("search.algorithm={}", searcher)})).run(), 0.015);
  }
}

TEST(Auto, OnceASmallSpaceIsUsedUpStoppedTrialsGetASecondChance) {
  Sweep sweep(with_budget({"sweep.budget='100s'"}), "x.choice = [0, 0.2, 0.4, 0.6, 0.7, 0.8, 1]");
  sweep.slots = 1;
  sweep.metrics = [](const Params& params, double share) {
    const bool is_late_winner = number(params, "x") == 1;
    return Metrics{{"loss", !is_late_winner ? regret(params) + 1 - share : share < 1 ? 9 : -1}};
  };
  EXPECT_EQ(number(sweep.run().best().params, "x"), 1);
  EXPECT_EQ(sweep.count(TrialState::completed), 7);
  EXPECT_LT(sweep.now, 14);
}

TEST(Auto, AResumeRebuildsTheModelFromTheJournal) {
  Sweep sweep(with_budget({"sweep.budget='6s'"}));
  const TrialId before = sweep.run(3).history().size();
  const auto means_by = [&](const Outlook& outlook) {
    std::vector<double> means;
    for (const auto& it : outlook.chain.forecast({{{0.8, 0.25}}, {{0.3, 0.7}}}))
      means.push_back(it.mean);
    return means;
  };
  const std::vector<double> live = means_by(*sweep.searcher->outlook());
  const auto rebuilt = sweep.run(sweep.now + 1e-9).searcher->outlook();
  ASSERT_TRUE(rebuilt);
  EXPECT_NEAR(means_by(*rebuilt)[0], live[0], 0.3);
  EXPECT_GT(means_by(*rebuilt)[1], live[0] + 0.5);
  expect_success(sweep.run());
  EXPECT_GT(sweep.history().size(), before);
}

TEST(Auto, AtASweepsEndTrialsUseTheSlotsThatWouldIdleAndThenStopTogether) {
  Sweep few({"sweep.trials=4", "sweep.epochs=20", "scheduler.algorithm=auto"});
  EXPECT_GT(few.run().trained, 3.8);
  // The worst trial is also the slowest, and the sweep does not wait for it.
  Sweep slow({"sweep.epochs=20", "scheduler.algorithm=auto"}, "x.choice = [0, 0.6, 0.7, 0.8]");
  slow.seconds = [](const Params& params) { return number(params, "x") == 0 ? 4 : 1; };
  EXPECT_LT(slow.run().now, 1.3);
  EXPECT_EQ(number(slow.best().params, "x"), 0.8);
  EXPECT_EQ(slow.best().state, TrialState::completed);
}

}  // namespace hpsweep::forecast_test
