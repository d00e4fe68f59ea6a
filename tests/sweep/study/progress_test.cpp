// Trials that report at different intervals are compared, ranked and kept on equal terms.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "tests/sweep/configs.hpp"
#include "tests/sweep/inline_search.hpp"

namespace hpsweep {
namespace progress_test {

using testing::ElementsAre;
using testing::HasSubstr;

struct Learner {
  double interval = 1;
  std::function<double(double)> loss;  // By progress.
};

// One slot trains the learners in turn, each up to `limit` tokens.
History trained(const std::string& keys, const std::vector<Learner>& learners, double limit = 640) {
  InlineSearchStudy study(
      config_of(fmt::format("progress = 'tokens'\nmax_progress = {}\ntrials = {}\n{}\n[params]\n"
                            "x.uniform = [0, 1]\n[search]\nalgorithm = 'random'",
                            limit, learners.size(), keys)));
  study.launch({});
  while (const auto work = study.next(0, 0)) {
    const Learner& learner = learners.at(work->trial);
    Verdict verdict = work->verdict;
    for (int epoch = work->resume_from ? work->resume_from->epoch : 0;
         verdict == Verdict::proceed;) {
      const double tokens = std::min(++epoch * learner.interval, limit);
      const EpochReport report{.epoch = epoch,
                               .metrics = {{"loss", learner.loss(tokens)}},
                               .last = tokens >= limit,
                               .can_checkpoint = true,
                               .extent = Extent{1.0 * epoch, tokens}};
      const Decision decision = study.report(work->trial, report, false, 0);
      if (decision.checkpoint.now)
        study.saved(work->trial, {epoch, fmt::format("{}-{}", work->trial, epoch)}, 0);
      verdict = decision.verdict;
    }
    verdict == Verdict::pause ? study.paused(work->trial, 0) : study.returned(work->trial, 0);
  }
  study.close({.state = JobEnd::done});
  return study.history();
}

TEST(EqualProgress, NoSchedulerStopsTheTrialThatIsBestAtEveryProgress) {
  for (const std::string scheduler :
       {"'asha'", "'asha'\ngrace = 25\nreduction = 2", "'asha'\npromote = true", "'median'"}) {
    int stopped = 0;
    for (int seed = 0; seed < 40; ++seed) {
      Random random(seed);
      std::vector<Learner> learners(12);
      const auto winner = static_cast<TrialId>(random.below(learners.size()));
      for (TrialId id = 0; Learner& learner : learners) {
        const double offset = id++ == winner ? 0 : 0.001 + random.uniform();
        learner = {std::round(std::exp2(1 + 6 * random.uniform())),
                   [offset](double tokens) { return offset + 10 / std::sqrt(tokens); }};
      }
      const History history = trained("[scheduler]\nalgorithm = " + scheduler, learners);
      EXPECT_EQ(history[winner].progress(), 640) << scheduler << ", seed " << seed;
      EXPECT_THAT(history.best(1), ElementsAre(winner));
      stopped += history.trials().count(TrialState::stopped);
    }
    EXPECT_GT(stopped, 40 * 2) << scheduler;
  }
}

TEST(EqualProgress, PbtCopiesFromTheTrialThatIsBetterAtEqualProgress) {
  const auto curve = [](double offset) {
    return [=](double tokens) { return offset + 100 / tokens; };
  };
  const History history =
      trained("[scheduler]\nalgorithm = 'pbt'\ninterval = 64", {{160, curve(0.1)}, {8, curve(0)}});
  ASSERT_FALSE(history.checkpoints().copies().empty());
  for (const auto& copy : history.checkpoints().copies()) EXPECT_EQ(copy->donor, 1);
}

TEST(FairOrder, WhereAllOverfitTheWinnerIsTheOneThatWasBestThroughoutAndKeepsItsWeights) {
  for (int seed = 0; seed < 30; ++seed) {
    Random random(seed);
    std::vector<Learner> learners(10);
    std::vector<double> offsets;
    for (Learner& learner : learners) {
      const double offset = offsets.emplace_back(0.1 * random.uniform());
      learner = {10.0 * (1 + random.below(3)),
                 [offset](double tokens) { return offset + tokens / 640; }};
    }
    const History history =
        trained("[scheduler]\nalgorithm = 'asha'\n[checkpoint]\nkeep = 1", learners);
    const auto winner = static_cast<TrialId>(std::ranges::min_element(offsets) - offsets.begin());
    ASSERT_THAT(history.best(1), ElementsAre(winner)) << seed;
    for (TrialId id = 0; id < history.size(); ++id)
      EXPECT_EQ(history[id].scored_checkpoint() != nullptr, id == winner) << seed;
  }
}

TEST(Window, TheScoreIsTheMeanOfTheLastReportsAndALuckyStartIsNoBest) {
  const std::vector<double> values{-9, 9, 3, 1, 2, 6};
  const Learner learner{1, [&](double tokens) { return values.at(static_cast<int>(tokens) - 1); }};
  EXPECT_EQ(trained("window = 3", {learner}, 6)[0].score, 3);
  const History best = trained("window = 3\nscore = 'best'", {learner}, 6);
  EXPECT_EQ(std::pair(*best[0].score, best[0].score_epoch), std::pair(1.0, 3));
  EXPECT_EQ(trained("window = 9", {learner}, 6)[0].score, 2);
  EXPECT_EQ(trained("window = 3\n[stop.trial]\nloss = '<= 0'", {learner}, 6)[0].epochs(), 6);
}

TEST(Patience, EndsTheSweepAfterThatManyTrialsWithoutABetterScore) {
  std::vector<Learner> learners;
  for (const double loss : {5, 6, 4, 4, 7, 3, 9, 9, 3, 1})
    learners.push_back({640, [loss](double /*tokens*/) { return loss; }});
  const History history = trained("[stop]\npatience = 3", learners);
  EXPECT_EQ(history.size(), 9);
  EXPECT_EQ(history.jobs().closed().value().reason, Interruption::patience);
  EXPECT_EQ(trained("[stop]\npatience = 4", learners).jobs().closed().value().reason,
            Interruption::none);
}

std::string refusal_of(const std::string& keys) {
  try {
    config_of(keys + "\n[params]\nwidth.choice = [0, 2]");
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(Budget, IsReadAsPeopleTypeIt) {
  const auto read = [](const std::string& text) {
    const Budget budget = config_of("budget = '" + text + "'").budget.value();
    return budget.text(budget.seconds);
  };
  for (const char* text :
       {"200 gpu-hours", "200 GPU hours", "200gpu-h", "2e2 gpu_hour", "12000 gpu-minutes"})
    EXPECT_EQ(read(text), "200 GPU-hours") << text;
  EXPECT_EQ(read("5000 CPU-hours"), "5,000 core-hours");
  EXPECT_EQ(read("90m"), read("1:30:00"));
  for (const char* text :
       {"200", "'200'", "'200 gpus'", "'-1h'", "'0 gpu-hours'", "'nan core-hours'"})
    EXPECT_THAT(refusal_of(std::string("budget = ") + text), HasSubstr("200 gpu-hours")) << text;
}

TEST(Progress, ALimitHasToBeAnAmountInEveryTrial) {
  EXPECT_THAT(refusal_of("progress = 'n'\nmax_progress.expr = '10 * width'"),
              HasSubstr("width = 0"));
  EXPECT_THAT(refusal_of("progress = 'n'\nmax_progress.expr = 'width > 1'"),
              HasSubstr("no number"));
  EXPECT_THAT(refusal_of("progress = 'n'\nmax_progress = 0"), HasSubstr("above 0"));
  EXPECT_THAT(refusal_of("progress = 'loss'"), HasSubstr("also sweep.metric"));
  EXPECT_EQ(refusal_of("progress = 'seconds'\nmax_progress = '2h'"), "");
}

}  // namespace progress_test
}  // namespace hpsweep
