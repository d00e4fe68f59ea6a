#include "sweep/study/checkpoint_plan.hpp"

#include <gtest/gtest.h>

#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

TEST(CheckpointPlan, SavesOnlyWhatSomethingNeeds) {
  const Config config = config_of("epochs = 9\n[checkpoint]\ninterval = 100");
  const auto plan = [&](const CheckpointFacts& facts) {
    const CheckpointPlan made = plan_checkpoints(config, facts);
    return made.now ? "now" : made.next_epoch ? "next" : "no";
  };
  EXPECT_STREQ(plan({.unsaved_seconds = 99}), "no");
  EXPECT_STREQ(plan({.unsaved_seconds = 100}), "now");
  EXPECT_STREQ(plan({.next_may_be_last = true}), "next");
  EXPECT_STREQ(plan({.time_left = TimeLeft::one_epoch}), "next");
  EXPECT_STREQ(plan({.verdict = Verdict::pause}), "now");
  EXPECT_STREQ(plan({.verdict = Verdict::pause, .can_save = false}), "no");
  EXPECT_STREQ(plan({.verdict = Verdict::pause, .will_be_replaced = true}), "no");
  EXPECT_STREQ(plan({.verdict = Verdict::stop, .may_be_copied = true}), "no");
  EXPECT_STREQ(plan({.verdict = Verdict::stop, .earns_keeping = true}), "now");
}

}  // namespace
}  // namespace hpsweep
