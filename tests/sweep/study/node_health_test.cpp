// How NodeHealth judges jobs and the code. Its tests of slots need a study, and are with the
// study's.
#include "sweep/study/node_health.hpp"

#include <gmock/gmock.h>

#include "tests/sweep/configs.hpp"

namespace hpsweep::node_health_test {

// Two jobs of one slot each.
class TwoJobs : public testing::Test {
 protected:
  TwoJobs() {
    apply(Launched{.slots = 1});
    apply(Joined{.name = "sound", .slots = 1});
    apply(Joined{.name = "bad", .first_slot = 1, .slots = 1});
  }

  void apply(const Record& record) {
    history.apply(record);
    health.observe(record);
  }

  void run(int trials, int slot, bool works) {
    for (TrialId trial = history.size(); trials-- > 0; ++trial) {
      apply(Created{trial});
      apply(Started{trial, 0, slot});
      if (works) {
        apply(Reported{.trial = trial, .epoch = 1, .metrics = {{"loss", 1}}});
        health.worked(trial);
        apply(Ended{trial});
      } else {
        health.failed(trial, 0);
        apply(Ended{trial, 0, TrialState::failed, "no luck"});
      }
    }
  }

  [[nodiscard]] bool second_is_bad() const { return health.is_bad(*history.jobs().find("bad")); }

  Config config = config_of("");
  History history{config.objective};
  NodeHealth health{config, history};
};

TEST_F(TwoJobs, AJobIsBadIfTrialsFailOnlyThereAndItsVictimsRunAgain) {
  run(2, 0, true);
  run(2, 1, false);
  EXPECT_FALSE(second_is_bad());
  run(1, 1, false);
  EXPECT_TRUE(second_is_bad());
  EXPECT_THAT(health.victims_of_departed_jobs(), testing::IsEmpty());
  apply(Left{.name = "bad"});
  EXPECT_THAT(health.victims_of_departed_jobs(), testing::ElementsAre(2, 3, 4));
}

TEST_F(TwoJobs, AJobIsNotBadIfTrialsOftenFailElsewhereToo) {
  run(2, 0, true);
  run(4, 0, false);
  run(3, 1, false);
  EXPECT_FALSE(second_is_bad());
  EXPECT_FALSE(health.blames_code());
}

TEST_F(TwoJobs, TheCodeIsToBlameIfNoTrialWorksAnywhere) {
  run(3, 1, false);
  EXPECT_FALSE(health.blames_code());
  run(2, 0, false);
  EXPECT_TRUE(health.blames_code());
  EXPECT_FALSE(second_is_bad());
}

}  // namespace hpsweep::node_health_test
