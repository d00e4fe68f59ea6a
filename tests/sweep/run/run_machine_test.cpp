#include "sweep/run/run_machine.hpp"

#include <gtest/gtest.h>

#include "tests/sweep/run/driven.hpp"

namespace hpsweep {
namespace {

TEST(RunMachine, SavesAtTheEndOfTheLoopsBodyAndThenPauses) {
  Driven run;
  run.begin_first_epoch(true);
  EXPECT_EQ(run.report({.verdict = Verdict::pause, .checkpoint = {.now = true}}), "return");
  run->next_epoch();
  EXPECT_EQ(run.actions(), "sync trial4-epoch1-run2.h5 saved unwind");
  run->finish(true, "", {});
  EXPECT_EQ(run.actions(), "ended return");
  EXPECT_EQ(std::get<RunEnded>(run.sent.back()).outcome, Outcome::paused);
}

TEST(RunMachine, WaitsForAWriteInTheBackgroundOnlyBeforeTheNextAndBeforeTheRunsEnd) {
  const auto begin_write = [](Driven& run) {
    run.begin_first_epoch(true);
    run.report({.checkpoint = {.now = true}});
    run->next_epoch();
    EXPECT_EQ(run.actions(), "sync trial4-epoch1-run2.h5 return");
  };
  Driven goes_on, pauses, fails;
  begin_write(goes_on);
  EXPECT_EQ(goes_on.report({}), "return");
  goes_on->next_epoch();
  EXPECT_EQ(goes_on.actions(), "sync return");
  goes_on->finish(false, "", {});
  EXPECT_EQ(goes_on.actions(), "await-write ended return");

  begin_write(pauses);
  pauses.report({.verdict = Verdict::pause, .checkpoint = {.now = true}});
  pauses->next_epoch();
  EXPECT_EQ(pauses.actions(), "sync await-write trial4-epoch2-run2.h5 saved unwind");

  begin_write(fails);
  fails->fail(Outcome::failed, "no luck");
  EXPECT_EQ(fails.actions(), "await-write ended return");
}

TEST(RunMachine, ALoopWithoutStateCannotCheckpointWhateverTheCodeHasLookedAt) {
  Driven run;
  run.begin_first_epoch(false);
  run.report({}, {.saves = {.may_save = true}});
  EXPECT_FALSE(std::get<Report>(run.sent.back()).report.can_checkpoint);
}

TEST(RunMachine, AQuickEpochSkipsAReplyThatIsKnownUnlessItCouldSave) {
  const auto second_report = [](double next_judged, bool may_save, double now) {
    Driven run;
    run.report({.next_judged = next_judged});
    run->report({{"loss", 1}}, {.saves = {.may_save = may_save}}, now);
    return run.actions(now);
  };
  EXPECT_EQ(second_report(3, false, 0.001), "report return");
  EXPECT_EQ(second_report(2, false, 0.001), "report wait");
  EXPECT_EQ(second_report(3, true, 0.001), "report wait");
  EXPECT_EQ(second_report(3, false, 0.1), "report wait");
}

TEST(RunMachine, WaitsForItsOwnReplyOrACancellation) {
  Driven run;
  run->report({{"loss", 1}}, {}, 0);
  run.actions();
  run->receive(ReportReply{6, 1, Verdict::stop});
  EXPECT_EQ(run.actions(), "wait");
  run->cancel();
  EXPECT_EQ(run.actions(), "unwind");
  run->report({{"loss", 1}}, {}, 0);
  EXPECT_EQ(run.actions(), "unwind");
}

TEST(RunMachine, ADelayedPauseComesWithTheCodesNextCheckpoint) {
  Driven run;
  EXPECT_EQ(run.report({.checkpoint = {.next_epoch = true}, .pause_once_saved = true}), "return");
  run->ask_should_checkpoint(0);
  run.actions();
  EXPECT_TRUE(run->should_checkpoint());
  run->report({}, {.saves = {.checkpoint = "trials/4/a"}}, 0);
  EXPECT_EQ(run.actions(), "saved unwind");
}

TEST(RunMachine, ALoopThatAnExceptionHasLeftIsSavedOnlyIfTheFunctionReturns) {
  Driven run;
  run.begin_first_epoch(true);
  run.report({});
  run->abandon_loop();
  run->report({{"peak", 1}}, {}, 0);
  EXPECT_EQ(run.actions(), "amend return");
  run->break_loop();
  EXPECT_EQ(run.actions(), "sync conclude wait");
  EXPECT_EQ(run.reply({.verdict = Verdict::complete, .checkpoint = {.now = true}}),
            "trial4-epoch1-run2.h5 saved return");
}

TEST(RunMachine, CodeThatDoesNotFitItsCheckpointFailsToResume) {
  const Checkpoint ours{1, "a.h5"}, theirs{1, "trials/4/a"};
  EXPECT_THROW(Driven(0, ours)->enter_loop(false), Error);
  EXPECT_THROW(Driven(0, theirs)->enter_loop(true), Error);
  EXPECT_THROW(Driven(0, ours)->returned(), Error);
  Driven run(0, ours);
  run->fail(Outcome::failed, "the first cause");
  run.actions();
  run->fail(Outcome::failed, "a consequence");
  run.actions();
  ASSERT_EQ(run.sent.size(), 1U);
  EXPECT_EQ(std::get<RunEnded>(run.sent[0]).cause, "the first cause");
}

TEST(RunMachine, LetsQuickEpochsRunAheadUpToTheFirstThatMayEndTheTrial) {
  const auto limit = [](double next_judged, bool may_save, double seconds) {
    Driven run;
    run->restart_clock(1);
    run->report({{"loss", 1}}, {.saves = {.may_save = may_save}}, 1 + seconds);
    run.actions(1 + seconds);
    EXPECT_EQ(run->epochs_without_reply(), 0);
    run->receive(ReportReply{.run_id = 7, .epoch = 1, .next_judged = next_judged});
    run.actions(1 + seconds);
    const int epochs = run->epochs_without_reply();
    run->wind_down();
    EXPECT_EQ(run->epochs_without_reply(), 0);
    return epochs;
  };
  EXPECT_EQ(limit(100, false, 0.001), 1);  // The third is the last.
  EXPECT_EQ(limit(2, false, 0.001), 0);
  EXPECT_EQ(limit(100, true, 0.001), 0);
  EXPECT_EQ(limit(100, false, 5), 0);
}

}  // namespace
}  // namespace hpsweep
