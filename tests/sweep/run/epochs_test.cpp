#include "sweep/run/epochs.hpp"

#include <gtest/gtest.h>

#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

class EpochsTest : public testing::Test {
 protected:
  EpochReport report_loss(double now = 0) {
    return epochs_->make_row({{"loss", 1}}, {}, false, now);
  }
  Epochs::Kind kind(const Metrics& metrics, Verdict verdict = Verdict::proceed,
                    const Position& position = {}, double now = 0) {
    return epochs_->kind_of(metrics, position, verdict, now);
  }
  std::optional<ToCoordinator> add(const Metrics& metrics, Verdict verdict = Verdict::proceed) {
    return epochs_->add(metrics, kind(metrics, verdict));
  }
  void configure(const std::string& text, const Overrides& overrides = {}, Assignment run = {}) {
    config_ = config_of(text, overrides);
    epochs_.emplace(config_, StartRun{7, std::move(run)}, 10);
  }
  void SetUp() override { configure("epochs = 3"); }

  Config config_;
  std::optional<Epochs> epochs_;
};

TEST_F(EpochsTest, CountsAndTimesRowsUpToTheLast) {
  const EpochReport first = report_loss(12);
  EXPECT_EQ(std::tuple(first.epoch, first.seconds, first.last), std::tuple(1, 2.0, false));
  epochs_->restart_clock(20);
  const EpochReport counted = epochs_->make_row({{"loss", 1}}, {.epoch = 3}, false, 25);
  EXPECT_EQ(std::tuple(counted.epoch, counted.seconds, counted.last), std::tuple(3, 5.0, true));
}

TEST_F(EpochsTest, OnlyAReportOfTheMetricBeforeTheTrialsEndIsAnEpoch) {
  using enum Epochs::Kind;
  EXPECT_EQ(kind({{"loss", 1}}), epoch);
  EXPECT_EQ(kind({{"loss", 1}}, Verdict::pause), epoch);
  EXPECT_EQ(kind({{"rate", 1}}), addition);
  EXPECT_EQ(kind({{"loss", 1}}, Verdict::complete), excess);
  EXPECT_EQ(kind({{"rate", 1}}, Verdict::complete), evaluation);
  EXPECT_EQ(kind({{"loss", 1}}, Verdict::proceed, {.epoch = 0}), untrained);
  epochs_->enter_loop({});
  epochs_->leave_loop();
  EXPECT_EQ(kind({{"loss", 1}}), evaluation);
  EXPECT_EQ(kind({{"rate", 1}}), evaluation);
}

TEST_F(EpochsTest, PastTheLimitOnlyAReportThatFollowsTrainingIsAnEpoch) {
  using enum Epochs::Kind;
  const Position told{.place = Place::in_own_length};
  for (const double now : {11, 12, 13}) report_loss(now);
  EXPECT_EQ(kind({{"loss", 1}}, Verdict::complete, told, 14), epoch);
  EXPECT_EQ(kind({{"loss", 1}}, Verdict::complete, told, 13.2), evaluation);
  EXPECT_EQ(kind({{"loss", 1}}, Verdict::stop, told, 14), excess);

  configure("progress = 'step'\nmax_progress = 5");
  EXPECT_EQ(kind({{"loss", 1}, {"step", 0}}), untrained);
  epochs_->make_row({{"loss", 1}, {"step", 5}}, {}, false, 0);
  EXPECT_EQ(kind({{"loss", 1}, {"step", 6}}, Verdict::complete, told), epoch);
  EXPECT_EQ(kind({{"loss", 1}, {"step", 5}}, Verdict::complete, told), evaluation);
  EXPECT_EQ(kind({{"loss", 1}}, Verdict::complete, told), evaluation);
}

TEST_F(EpochsTest, ALoopThatReportsTwiceInAPassMakesAllItsPasses) {
  epochs_->enter_loop({});
  std::vector<double> trained;
  for (epochs_->begin_iteration(Verdict::proceed, 0); epochs_->iteration() > 0;
       epochs_->begin_iteration(Verdict::proceed, 0)) {
    for (int half = 0; half < 2; ++half) trained.push_back(report_loss().reach().trained);
    epochs_->end_iteration();
  }
  EXPECT_EQ(trained, (std::vector<double>{1, 1, 1.5, 2, 2.5, 3}));
}

TEST_F(EpochsTest, MetricsBeforeTheFirstEpochAreNamedOnceAndJoinItsRow) {
  EXPECT_EQ(std::get<EarlyMetrics>(add({{"rate", 1}}).value()).names,
            std::vector<std::string>{"rate"});
  EXPECT_FALSE(add({{"rate", 2}}));
  EXPECT_EQ(report_loss().metrics, (Metrics{{"rate", 2}, {"loss", 1}}));
  EXPECT_FALSE(epochs_->has_unsent());
}

TEST_F(EpochsTest, InALoopOfItsOwnAMetricThatTheLatestRowHasWaitsForTheNext) {
  report_loss();
  EXPECT_EQ(std::get<Amend>(add({{"rate", 1}}).value()).epoch, 1);
  EXPECT_FALSE(add({{"rate", 2}}));
  EXPECT_EQ(report_loss().metrics, (Metrics{{"rate", 2}, {"loss", 1}}));
  // No further row will come.
  EXPECT_EQ(std::get<Amend>(add({{"rate", 3}}, Verdict::stop).value()).epoch, 2);
}

TEST_F(EpochsTest, InTheLoopOfEpochsAMetricJoinsTheRowOfItsIteration) {
  epochs_->enter_loop({});
  epochs_->begin_iteration(Verdict::proceed, 0);
  report_loss();
  EXPECT_EQ(std::get<Amend>(add({{"rate", 1}}).value()).epoch, 1);
  EXPECT_EQ(epochs_->end_iteration(), 1);
  epochs_->begin_iteration(Verdict::proceed, 0);
  EXPECT_FALSE(add({{"norm", 2}}));
  EXPECT_EQ(report_loss().metrics, (Metrics{{"norm", 2}, {"loss", 1}}));
}

TEST_F(EpochsTest, AResumedLoopGoesOnFromItsCheckpointAndEndsAtTheLimit) {
  Epochs resumed(config_, {7, {.resume_from = Checkpoint{2}, .extent = Extent::counted(2)}}, 0);
  resumed.enter_loop({});
  resumed.begin_iteration(Verdict::proceed, 0);
  EXPECT_EQ(resumed.end_iteration(), 3);
  resumed.follow(3);
  resumed.begin_iteration(Verdict::proceed, 0);
  EXPECT_EQ(resumed.iteration(), 0);
  EXPECT_EQ(resumed.phase(), Epochs::Phase::after_loop);
  EXPECT_THROW(resumed.enter_loop({}), Error);
}

TEST_F(EpochsTest, RefusesNamesAndRowsThatNoTableCouldHold) {
  EXPECT_THROW(epochs_->make_row({{"loss", 1}, {"two\nlines", 1}}, {}, false, 0), Error);
  EXPECT_EQ(epochs_->done(), 0);
  EXPECT_THROW(add({{"", 1}}), Error);
  for (int i = 0; i < 1000; ++i) add({{std::to_string(i), 1}});
  EXPECT_THROW(add({{"one more", 1}}), Error);
}

}  // namespace
}  // namespace hpsweep
