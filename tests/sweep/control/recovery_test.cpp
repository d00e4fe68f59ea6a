#include "sweep/control/recovery.hpp"

#include <gmock/gmock.h>

namespace hpsweep {
namespace {

// On one slot, trial 0 has trained two epochs and saved both, and trial 1 has saved by itself.
Recovery::Plan plan_for(const std::vector<std::string>& files, const std::vector<Sighting>& table) {
  History history(Objective{"loss"});
  Recovery recovery(history);
  for (const Record& record : std::vector<Record>{
           Launched{.slots = 1}, Created{0}, Reported{0, 0, 1}, Saved{0, {1, "trial0-epoch1.h5"}},
           Reported{0, 0, 2}, Saved{0, {2, "trial0-epoch2.h5"}}, Released{0, "trial0-epoch1.h5"},
           Created{1}, Saved{1, {0, "trials/1/a"}}, Saved{1, {0, "trials/1/b"}},
           Released{1, "trials/1/a"}, Released{1, "trials/1/b"}, Saved{1, {0, "trials/1/b"}}}) {
    history.apply(record);
    recovery.replay(record);
  }
  return recovery.plan(files, table);
}

TEST(Recovery, DeletesWhatWasReleasedAndNothingElse) {
  const auto plan = plan_for({"trial0-epoch1.h5", "trial0-epoch2.h5", "notes.h5"}, {{0, 2}});
  EXPECT_THAT(plan.unneeded, testing::ElementsAre("trial0-epoch1.h5", "trials/1/a"));
  EXPECT_EQ(plan.missing_epochs, 0);
}

TEST(Recovery, KeepsWhatIsAheadOfTheJournal) {
  const auto plan = plan_for({"trial0-epoch3.h5", "trial2-epoch1.h5"}, {{0, 3}});
  EXPECT_THAT(plan.unknown, testing::ElementsAre("trial0-epoch3.h5", "trial2-epoch1.h5"));
  EXPECT_EQ(plan.missing_epochs, 2);
  EXPECT_FALSE(plan.far_behind);
  EXPECT_TRUE(plan_for({"trial0-epoch5.h5"}, {}).far_behind);
  EXPECT_TRUE(plan_for({}, {{2, 0}, {3, 0}, {4, 0}}).far_behind);
}

}  // namespace
}  // namespace hpsweep
