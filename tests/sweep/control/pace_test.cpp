#include "sweep/control/pace.hpp"

#include <gtest/gtest.h>

namespace hpsweep {
namespace {

TEST(Pace, AsksEarlyOnlyIfSeveralSlotsWouldWaitNoticeably) {
  Pace pace;
  pace.saw_suggestion(0.1);
  EXPECT_EQ(pace.early_suggestions(8), 0);
  pace.saw_run(100);
  EXPECT_EQ(pace.early_suggestions(4), 0);
  EXPECT_EQ(pace.early_suggestions(8), 2);
  pace.saw_suggestion(50);
  EXPECT_EQ(pace.early_suggestions(1), 0);
}

TEST(Pace, OnlyRecentEpochsOfMicrosecondsFloodTheCoordinator) {
  Pace pace;
  EXPECT_FALSE(pace.floods_coordinator(0));
  pace.saw_epoch(1e-5);
  pace.saw_report(5);
  EXPECT_TRUE(pace.floods_coordinator(5.5));
  EXPECT_FALSE(pace.floods_coordinator(7));
  pace.saw_epoch(1);
  EXPECT_FALSE(pace.floods_coordinator(5.5));
}

}  // namespace
}  // namespace hpsweep
