// The parts of the history, each by itself.
#include <gmock/gmock.h>

#include "sweep/history/history.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep::parts_test {

TEST(Trials, ACopyKeepsWhatItSawAndCountsFollowTheStates) {
  Trials trials;
  trials.on(Created{0});
  trials.on(Started{0, 10}, Jobs());
  const Trials snapshot = trials;
  trials.on(Ended{0, 15, TrialState::failed, "no luck"});
  EXPECT_THAT(snapshot.running(), testing::ElementsAre(0));
  EXPECT_EQ(snapshot[0].state, TrialState::running);
  EXPECT_EQ(trials.count_ended(), 1);
  EXPECT_EQ(trials[0].seconds, 5);
  EXPECT_EQ(trials[0].attempt_seconds(), 0);
  EXPECT_THROW(trials.on(Created{2}), Error);
}

TEST(Trials, CountsKillsSinceTheLatestNewEpoch) {
  Trials trials;
  trials.on(Created{0});
  for (const int due : {0, 1, 2}) {
    trials.on(Killed{0});
    trials.on(Reported{.epoch = 1});
    EXPECT_EQ(trials[0].kills, due);
  }
}

TEST(Scores, AnEpochThatIsReportedAgainReplacesTheLaterOnes) {
  Scores scores(config_of("score = 'best'").objective);
  TrialRecord trial;
  for (const auto& [epoch, loss] : {std::pair(1, 3.0), {2, 1.0}, {3, 2.0}, {2, 4.0}})
    scores.add_row(trial, {.epoch = epoch, .metrics = {{"size", 1}, {"loss", loss}}});
  EXPECT_EQ(trial.epochs(), 2);
  EXPECT_EQ(trial.score, 3);
  EXPECT_THAT(scores.metric_names(), testing::ElementsAre("size", "loss"));
}

TEST(Checkpoints, WeightsKeepTheirAncestorThroughCopiesOfCopies) {
  Checkpoints checkpoints;
  std::vector<TrialRecord> trials{{.id = 0}, {.id = 1}, {.id = 2}};
  for (TrialRecord& trial : trials)
    Checkpoints::on(Saved{trial.id, {0, std::to_string(trial.id)}}, trial);
  checkpoints.on(Copied{1, 2}, trials[1], trials[2]);
  EXPECT_TRUE(checkpoints.is_shared("2"));
  checkpoints.on(Started{1}, trials[1]);
  Checkpoints::on(Saved{1, {1, "later"}}, trials[1]);
  checkpoints.on(Copied{0, 1}, trials[0], trials[1]);
  checkpoints.on(Started{0}, trials[0]);
  EXPECT_EQ(trials[0].ancestor, 2);

  checkpoints.on(Dropped{0, "later"}, trials[0]);
  checkpoints.on(Started{0}, trials[0]);
  EXPECT_EQ(trials[0].ancestor, 0);
  EXPECT_FALSE(checkpoints.is_shared("later"));
}

TEST(ChangeLog, KnowsWhichTrialsWereAddedAndWhichAreInherited) {
  Trials trials;
  ChangeLog log;
  const auto create = [&] {
    trials.on(Created{trials.size()});
    log.set_origin(trials);
  };
  log.on(Launched{.config = "first"});
  create();
  log.on(Launched{.config = "second"});
  EXPECT_EQ(log.accepted_config(), "first");
  log.on(Changed{}, {.config = "second"}, trials);
  log.on(Added{"request", 1, Params{}});
  create();
  EXPECT_EQ(log.accepted_config(), "second");
  EXPECT_TRUE(trials[0].inherited && !trials[0].added);
  EXPECT_TRUE(!trials[1].inherited && trials[1].added && log.queued_points().empty());
}

}  // namespace hpsweep::parts_test
