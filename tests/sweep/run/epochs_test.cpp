#include "sweep/run/epochs.hpp"

#include <gtest/gtest.h>

#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

class EpochsTest : public testing::Test {
 protected:
  EpochReport report_loss(double now = 0) {
    return epochs_.make_row({{"loss", 1}}, {}, false, now);
  }
  std::optional<ToCoordinator> add(const Metrics& metrics, Verdict verdict = Verdict::proceed) {
    return epochs_.add(metrics, verdict);
  }

  Config config_ = config_of("epochs = 3");
  Epochs epochs_{config_, 7, 0, 10};
};

TEST_F(EpochsTest, CountsAndTimesRowsUpToTheLast) {
  const EpochReport first = report_loss(12);
  EXPECT_EQ(std::tuple(first.epoch, first.seconds, first.last), std::tuple(1, 2.0, false));
  epochs_.restart_clock(20);
  const EpochReport counted = epochs_.make_row({{"loss", 1}}, 3, false, 25);
  EXPECT_EQ(std::tuple(counted.epoch, counted.seconds, counted.last), std::tuple(3, 5.0, true));
}

TEST_F(EpochsTest, OnlyAReportOfTheMetricBeforeTheTrialsEndIsAnEpoch) {
  using enum Epochs::Kind;
  EXPECT_EQ(epochs_.kind_of({{"loss", 1}}, false, Verdict::proceed), epoch);
  EXPECT_EQ(epochs_.kind_of({{"loss", 1}}, false, Verdict::pause), epoch);
  EXPECT_EQ(epochs_.kind_of({{"rate", 1}}, false, Verdict::proceed), addition);
  EXPECT_EQ(epochs_.kind_of({{"loss", 1}}, false, Verdict::complete), excess);
  EXPECT_EQ(epochs_.kind_of({{"loss", 1}}, true, Verdict::complete), addition);
  epochs_.enter_loop();
  EXPECT_EQ(epochs_.kind_of({{"loss", 1}}, false, Verdict::stop), addition);
  epochs_.leave_loop();
  EXPECT_EQ(epochs_.kind_of({{"loss", 1}}, false, Verdict::proceed), addition);
}

TEST_F(EpochsTest, MetricsBeforeTheFirstEpochAreNamedOnceAndJoinItsRow) {
  EXPECT_EQ(std::get<EarlyMetrics>(add({{"rate", 1}}).value()).names,
            std::vector<std::string>{"rate"});
  EXPECT_FALSE(add({{"rate", 2}}));
  EXPECT_EQ(report_loss().metrics, (Metrics{{"rate", 2}, {"loss", 1}}));
  EXPECT_FALSE(epochs_.has_unsent());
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
  epochs_.enter_loop();
  epochs_.begin_iteration(0);
  report_loss();
  EXPECT_EQ(std::get<Amend>(add({{"rate", 1}}).value()).epoch, 1);
  EXPECT_EQ(epochs_.end_iteration(), 1);
  epochs_.begin_iteration(0);
  EXPECT_FALSE(add({{"norm", 2}}));
  EXPECT_EQ(report_loss().metrics, (Metrics{{"norm", 2}, {"loss", 1}}));
}

TEST_F(EpochsTest, AResumedLoopGoesOnFromItsCheckpointAndEndsAtTheLimit) {
  Epochs resumed(config_, 7, 2, 0);
  resumed.enter_loop();
  resumed.begin_iteration(0);
  EXPECT_EQ(resumed.end_iteration(), 3);
  resumed.follow(3);
  resumed.begin_iteration(0);
  EXPECT_EQ(resumed.iteration(), 0);
  EXPECT_EQ(resumed.phase(), Epochs::Phase::after_loop);
  EXPECT_THROW(resumed.enter_loop(), Error);
}

TEST_F(EpochsTest, RefusesNamesAndRowsThatNoTableCouldHold) {
  EXPECT_THROW(epochs_.make_row({{"loss", 1}, {"two\nlines", 1}}, {}, false, 0), Error);
  EXPECT_EQ(epochs_.done(), 0);
  EXPECT_THROW(add({{"", 1}}), Error);
  for (int i = 0; i < 1000; ++i) add({{std::to_string(i), 1}});
  EXPECT_THROW(add({{"one more", 1}}), Error);
}

}  // namespace
}  // namespace hpsweep
