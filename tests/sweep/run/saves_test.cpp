#include "sweep/run/saves.hpp"

#include <gtest/gtest.h>

#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

class SavesTest : public testing::Test {
 protected:
  Saves resumed_from(const std::string& file) {
    resumed_.assignment.resume_from = Checkpoint{2, file};
    return {config_, resumed_, 0};
  }
  Report report(const Saves::Offer& offer) {
    Report made{.report = {.epoch = 1}};
    if (offer.checkpoint) made.checkpoint = {1, *offer.checkpoint};
    saves_.begin_call();
    saves_.complete(made, offer, 0);
    return made;
  }

  Config config_ = config_of("epochs = 9\n[checkpoint]\ninterval = 100");
  StartRun start_{7, {.trial = 4, .run = 2}}, resumed_ = start_;
  Saves saves_{config_, start_, 0};
  const ReportReply save_now_{.checkpoint = {.now = true}};
};

TEST_F(SavesTest, ResumesOnlyFromACheckpointOfTheCodesOwnKind) {
  EXPECT_THROW(resumed_from("a.h5").enter_loop(false), Error);
  EXPECT_THROW(resumed_from("trials/4/a").enter_loop(true), Error);
  EXPECT_THROW(resumed_from("a.h5").check_end_without_loop(), Error);
  EXPECT_NO_THROW(resumed_from("trials/4/a").check_end_without_loop());
  Saves saves = resumed_from("a.h5");
  EXPECT_TRUE(saves.awaits_loop());
  EXPECT_EQ(saves.enter_loop(true).value().checkpoint.file, "a.h5");
  EXPECT_FALSE(saves.awaits_loop());
}

TEST_F(SavesTest, WritesOnceForAnyReplyOfTheLoopsBodyThatAsks) {
  saves_.enter_loop(true);
  EXPECT_FALSE(saves_.begin_write(1, Verdict::proceed));
  saves_.take_plan(save_now_);
  saves_.take_plan({});
  EXPECT_EQ(saves_.begin_write(3, Verdict::proceed).value().file, "trial4-epoch3-run2.h5");
  EXPECT_FALSE(saves_.begin_write(4, Verdict::proceed));
}

TEST_F(SavesTest, DoesNotWriteTheEpochFromWhichItHasResumed) {
  Saves saves = resumed_from("a.h5");
  saves.enter_loop(true);
  saves.take_plan(save_now_);
  EXPECT_FALSE(saves.begin_write(2, Verdict::complete));
}

TEST_F(SavesTest, WritesInTheBackgroundOnlyIfTrainingFollows) {
  saves_.enter_loop(true);
  saves_.take_plan(save_now_);
  EXPECT_TRUE(saves_.begin_write(1, Verdict::proceed).value().in_background);
  saves_.write_goes_on_in_background();
  EXPECT_TRUE(saves_.await_write());
  EXPECT_FALSE(saves_.await_write());
  saves_.take_plan(save_now_);
  EXPECT_FALSE(saves_.begin_write(2, Verdict::pause).value().in_background);
}

TEST_F(SavesTest, ExpectsACopyInTheEpochInWhichTheIntervalPasses) {
  EXPECT_FALSE(saves_.expects_copy(80, 10));
  EXPECT_TRUE(saves_.expects_copy(90, 10));
}

TEST_F(SavesTest, RequestsACheckpointAfterTheIntervalAndAtTheEndOfTheJob) {
  saves_.take_plan({.checkpoint = {.within_seconds = 60}});
  EXPECT_FALSE(saves_.is_requested(59));
  EXPECT_TRUE(saves_.is_requested(60));
  saves_.commit_between_reports({1, "trials/4/a"}, 62);
  EXPECT_FALSE(saves_.is_requested(63));
  saves_.wind_down();
  EXPECT_TRUE(saves_.is_requested(64));
}

TEST_F(SavesTest, ACheckpointBetweenTwoReportsMeetsThePlan) {
  saves_.take_plan({.checkpoint = {.next_epoch = true}});
  EXPECT_TRUE(saves_.is_requested(0));
  EXPECT_EQ(saves_.commit_between_reports({1, "trials/4/a"}, 0).run_id, 7);
  EXPECT_FALSE(saves_.is_requested(0));
}

TEST_F(SavesTest, APauseWaitsForACheckpointOfTheCurrentCall) {
  report({.checkpoint = "trials/4/a"});
  EXPECT_FALSE(saves_.completes_pause());
  report({.may_save = true});
  saves_.take_plan({.pause_once_saved = true});
  EXPECT_FALSE(saves_.completes_pause());
  report({.checkpoint = "trials/4/b"});
  EXPECT_TRUE(saves_.completes_pause());
}

TEST_F(SavesTest, DoesNotAskCodeToSaveWhatItHasJustSaved) {
  report({.saves_on_request = true});
  saves_.take_plan(save_now_);
  EXPECT_TRUE(saves_.asks_code_to_save());
  report({.checkpoint = "trials/4/a", .saves_on_request = true});
  EXPECT_FALSE(saves_.asks_code_to_save());
}

TEST_F(SavesTest, TheLoopOfEpochsOverridesWhatTheCodeOffers) {
  EXPECT_FALSE(report({}).report.can_checkpoint);
  EXPECT_TRUE(report({.may_save = true}).report.can_checkpoint);
  saves_.enter_loop(false);
  EXPECT_FALSE(report({.may_save = true, .saves_on_request = true}).report.can_checkpoint);
  EXPECT_THROW(saves_.check({.checkpoint = "trials/4/a"}), Error);
}

}  // namespace
}  // namespace hpsweep
