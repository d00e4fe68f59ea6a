#include "sweep/control/run.hpp"

#include <gtest/gtest.h>

namespace hpsweep {
namespace {

// Inside a test, Run is a method of GoogleTest's.
using TestedRun = Run;
using Overdue = Run::Overdue;

TEST(Run, WarnsOnceOfEachSilenceBeforeItStalls) {
  TestedRun run({}, 0);
  EXPECT_EQ(run.check(9, 30, 0), Overdue::nothing);
  EXPECT_EQ(run.check(10, 30, 0), Overdue::silent);
  EXPECT_EQ(run.check(11, 30, 0), Overdue::nothing);
  EXPECT_EQ(run.check(0, 30, 0), Overdue::nothing);
  EXPECT_EQ(run.check(10, 30, 0), Overdue::silent);
  EXPECT_EQ(run.check(30, 30, 0), Overdue::stalled);
}

TEST(Run, WaitingForAnAnswerIsNoSilence) {
  TestedRun run({}, 0);
  run.answered({}, 95);
  EXPECT_EQ(run.silent_seconds(60, 100), 5);
}

TEST(Run, ASecondRequestDoesNotPutOffAStop) {
  TestedRun run({.times_out_at = 50}, 0);
  run.stop_soon(0);
  run.stop_soon(9);
  EXPECT_EQ(run.check(0, INFINITY, 9), Overdue::nothing);
  EXPECT_EQ(run.check(0, INFINITY, 10), Overdue::stop);
  EXPECT_EQ(run.check(0, INFINITY, 50), Overdue::timed_out);
}

TEST(Run, DelaysAPauseOnceAndOnlyWhereThatCanHelp) {
  TestedRun saves({}, 0), may_return({}, 0), neither({}, 0);
  EXPECT_TRUE(saves.delay_pause(true, true, 0));
  EXPECT_FALSE(saves.delay_pause(true, true, 0));
  EXPECT_EQ(saves.check(0, INFINITY, 10), Overdue::nothing);
  EXPECT_TRUE(may_return.delay_pause(false, true, 0));
  EXPECT_EQ(may_return.check(0, INFINITY, 10), Overdue::pause);
  EXPECT_FALSE(neither.delay_pause(false, false, 0));
}

TEST(Run, OnceAdoptedItSkipsTheSavesThatTheJournalHas) {
  TestedRun run({}, 0);
  run.adopt(1, 0);
  EXPECT_FALSE(run.take_save());
  EXPECT_TRUE(run.take_save());
}

TEST(Run, OneQuickEpochDoesNotMakeTheNextOneQuick) {
  TestedRun run({}, 0);
  run.reported(100, false);
  run.reported(1, false);
  EXPECT_EQ(run.epoch_seconds(), 80);
}

}  // namespace
}  // namespace hpsweep
