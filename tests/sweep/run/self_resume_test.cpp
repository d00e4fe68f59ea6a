#include "sweep/run/self_resume.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace hpsweep {
namespace {

const std::vector<EarlierRow> three_rows{{1, 9, 10}, {2, 5, 20}, {3, 4, 30}};

TEST(SelfResume, AFirstRowFollowsTheLastOneWithLessProgress) {
  EXPECT_EQ(epoch_by_progress(three_rows, 10), 1);
  EXPECT_EQ(epoch_by_progress(three_rows, 30), 3);
  EXPECT_EQ(epoch_by_progress(three_rows, 31), 4);
}

TEST(SelfResume, AValueLikeTheFirstOfAllIsANewStart) {
  EXPECT_EQ(epoch_by_value(three_rows, 9), 1);
  EXPECT_EQ(epoch_by_value(three_rows, 8.6), 1);
  EXPECT_EQ(epoch_by_value({{1, 9, 1}}, 9), 1);
}

TEST(SelfResume, AValueThatOneRowHasTakesThatRowsPlace) {
  EXPECT_EQ(epoch_by_value(three_rows, 5), 2);
  EXPECT_EQ(epoch_by_value(three_rows, 4), 3);
  EXPECT_EQ(epoch_by_value({{1, 9, 1}, {2, 4, 2}, {3, 4, 3}}, 4), 4);
}

TEST(SelfResume, AnyOtherValueFollowsTheLastRow) {
  EXPECT_EQ(epoch_by_value(three_rows, 3.5), 4);
  EXPECT_EQ(epoch_by_value(three_rows, 5.1), 4);
  EXPECT_EQ(epoch_by_value(three_rows, NAN), 4);
  EXPECT_EQ(epoch_by_value({{1, 9, 1}}, 8), 2);
}

TEST(SelfResume, OnlyARunThatHasReadLeftoversIsNumberedOnAndForOneLengthAtMost) {
  Config config;
  config.objective.metric = "loss";
  config.epochs = 3;
  const Assignment assignment{.earlier = three_rows};
  const Metrics row{{"loss", 3}};
  EXPECT_FALSE(SelfResume(config, assignment).place(row, {}, false).epoch);

  SelfResume resume(config, assignment);
  EXPECT_FALSE(resume.place({{"other", 1}}, {}, true).epoch);
  EXPECT_EQ(resume.place(row, {}, true).epoch, 4);
  EXPECT_TRUE(resume.take_warning());
  EXPECT_EQ(resume.place(row, {}, true).place, Place::in_own_length);
  EXPECT_EQ(resume.place(row, {}, true).place, Place::in_own_length);
  EXPECT_EQ(resume.place(row, {}, true).place, Place::unknown);
  EXPECT_FALSE(resume.take_warning());
}

}  // namespace
}  // namespace hpsweep
