// The study, with its retention of checkpoints and its watch on slots.
#include "sweep/study/study.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "core/base/fields.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/inline_search.hpp"

namespace hpsweep {
namespace {

// Plays the coordinator's part. The sweep is a grid of 20 trials of 3 epochs.
class Sweep {
 public:
  explicit Sweep(const Overrides& overrides = {}) { relaunch(overrides); }

  // As after SIGKILL.
  void relaunch(const Overrides& overrides = {}) {
    if (study_) std::ranges::move(study_->take_records(), std::back_inserter(journal_));
    overrides_.insert(overrides_.end(), overrides.begin(), overrides.end());
    study_.emplace(config_of("epochs = 3\n[params]\nx.int = [0, 19]", overrides_));
    for (const Record& record : journal_) study_->replay(record);
    study_->launch({.time = now});
  }

  InlineSearchStudy* operator->() { return &*study_; }
  const TrialRecord& operator[](TrialId trial) { return study_->history()[trial]; }

  TrialId start(int slot = 0) {
    const auto work = study_->next(slot, now);
    return work ? work->trial : -1;
  }

  // Saves the checkpoint that is asked for.
  Verdict report(TrialId trial, int epoch, double loss, bool pause = false) {
    const Decision decision =
        study_->report(trial, {epoch, 1, {{"loss", loss}}, epoch == 3, true}, pause, now);
    if (decision.checkpoint.now) {
      study_->saved(trial, {epoch, fmt::format("{}@{}", trial, epoch)}, now);
      ++saves;
    }
    return decision.verdict;
  }

  void train(const std::vector<double>& losses, int slot = 0) {
    const TrialId trial = start(slot);
    for (int epoch = 1; report(trial, epoch, losses.at(epoch - 1)) == Verdict::proceed;) ++epoch;
    study_->returned(trial, now);
  }

  void fail_at_once(int trials, int slot = 0) {
    while (trials-- > 0) study_->failed(start(slot), "no luck", now);
  }

  std::string files() {
    std::vector<std::string> names;
    for (TrialId trial = 0; trial < study_->history().size(); ++trial) {
      for (const Checkpoint& held : (*this)[trial].checkpoints) names.push_back(held.file);
    }
    return join(names, " ");
  }

  // The first letter of each trial's state.
  std::string states() {
    std::string letters;
    for (TrialId trial = 0; trial < study_->history().size(); ++trial) {
      letters += state_name((*this)[trial].state).front();
    }
    return letters;
  }

  double now = 0;
  int saves = 0;

 private:
  Overrides overrides_;
  std::optional<InlineSearchStudy> study_;
  std::vector<Record> journal_;
};

TEST(Study, ResumesWhatRanBeforeItStartsMoreAndGoesOnWithMoreTrials) {
  Sweep sweep({"sweep.trials=3", "search.algorithm=grid", "checkpoint.interval=0"});
  sweep.train({1, 1, 1});
  const Assignment first = sweep->next(0, 0).value();
  sweep.report(1, 1, 5);
  sweep.relaunch();
  const Assignment again = sweep->next(7, 0).value();
  Assignment expected{
      1, 2, first.seed, first.params, {{1, "1@1"}}, Verdict::proceed, first.checkpoint, 1};
  expected.extent = Extent::counted(1);
  expected.row_names = {"loss"};
  EXPECT_EQ(encode(again), encode(expected));
  EXPECT_EQ(sweep.start(1), 2);
  EXPECT_EQ(sweep.start(2), -1);
  sweep->close({});
  EXPECT_EQ(sweep.states(), "cpp");

  sweep.relaunch({"sweep.trials=4"});
  for (const TrialId due : {1, 2, 3, -1}) EXPECT_EQ(sweep.start(due + 1), due);
  EXPECT_EQ(to_toml({sweep[3].params}), "{ x = 3 }");
}

TEST(Study, AnEpochDoneAgainKeepsItsVerdictAndReachesTheSchedulerOnce) {
  Sweep sweep({"scheduler.algorithm=asha", "scheduler.reduction=2", "checkpoint.keep=0"});
  for (const int slot : {0, 1}) sweep.start(slot);
  EXPECT_EQ(sweep.report(0, 1, 10), Verdict::proceed);
  EXPECT_EQ(sweep.report(1, 1, 20), Verdict::stop);
  sweep.relaunch();
  for (const int slot : {0, 1, 2}) sweep.start(slot);
  EXPECT_EQ(sweep.report(0, 1, 99), Verdict::proceed);
  EXPECT_EQ(sweep.report(1, 1, 0), Verdict::stop);
  EXPECT_EQ(sweep.report(2, 1, 15), Verdict::proceed);  // The median of 10 and 20 alone.
}

TEST(Study, ATrialSavedAtItsLastEpochTrainsNoMore) {
  Sweep sweep({"stop.trial.loss='< 1'"});
  EXPECT_EQ(sweep.report(sweep.start(), 1, 0), Verdict::stop);
  sweep.relaunch();
  EXPECT_EQ(sweep->next(0, 0)->verdict, Verdict::stop);
  sweep->returned(0, 0);
  EXPECT_EQ(sweep.states() + " " + sweep.files(), "s 0@1");
}

TEST(Study, AGoalStopsEveryTrialAlsoAfterAResume) {
  Sweep sweep({"stop.sweep.loss='< 1'"});
  for (const int slot : {0, 1, 2}) sweep.start(slot);
  EXPECT_EQ(sweep.report(1, 1, 0), Verdict::stop);
  EXPECT_EQ(sweep.report(0, 1, 9), Verdict::stop);
  EXPECT_EQ(sweep.start(3), -1);
  for (const TrialId trial : {0, 1}) sweep->returned(trial, 0);
  sweep.relaunch();
  EXPECT_EQ(sweep.start(), -1);
  EXPECT_EQ(sweep.states(), "sss");
  EXPECT_EQ(sweep->policy().goal_met_by(), 1);
  sweep.relaunch({"stop={}"});
  EXPECT_EQ(sweep.start(), 3);
}

TEST(Study, StopsOnRequestOrOnAMetricThatCameLate) {
  Sweep sweep({"stop.trial.test='> 1'"});
  sweep->ask_to_stop(sweep.start());
  EXPECT_EQ(sweep.report(0, 1, 5, true), Verdict::stop);
  sweep.report(sweep.start(1), 1, 5);
  sweep->amend(1, 1, {{"loss", 0}, {"test", 2}});
  EXPECT_EQ(sweep[1].score, 5);
  EXPECT_EQ(sweep.report(1, 2, 5), Verdict::stop);
}

TEST(Study, LeavesATrialThatHasEndedAsItIs) {
  Sweep sweep;
  sweep.train({1, 1, 1});
  sweep->failed(0, "a crash that was found late", 0);
  sweep->stopped(0, 0);
  EXPECT_EQ(sweep.states() + " " + sweep.files(), "c 0@3");
}

TEST(Study, RetriesFromTheLastCheckpointAndCountsAcrossLaunches) {
  Sweep sweep({"trial.retries=1", "checkpoint.interval=0"});
  sweep.report(sweep.start(), 1, 5);
  sweep->failed(0, "first", 0);
  sweep.relaunch();
  EXPECT_EQ(sweep->next(0, 0)->resume_from->file, "0@1");
  sweep->failed(0, "second", 0);
  EXPECT_EQ(sweep.states() + " " + sweep[0].error, "f second");

  sweep->retry_failed();
  EXPECT_EQ(sweep->next(0, 0)->resume_from->file, "0@1");
  sweep->lost_checkpoint(0, 0);
  EXPECT_FALSE(sweep->next(0, 0)->resume_from);
  EXPECT_EQ(sweep[0].failures, 0);
}

TEST(Study, FailsATrialThatNeverGivesTheMetricAndTrainsItAnewOnRequest) {
  Sweep sweep({"sweep.metric=val_loss"});
  sweep.train({1, 1, 1});
  EXPECT_TRUE(sweep[0].error.starts_with("it never reported the metric val_loss, only loss;"));
  EXPECT_EQ(sweep.files(), "0@3");
  sweep->retry_failed();
  const Assignment again = sweep->next(0, 0).value();
  EXPECT_TRUE(again.trial == 0 && !again.resume_from && again.verdict == Verdict::proceed);
}

TEST(Study, ATrialThatCopiesAnotherRunsWithItsSeed) {
  Sweep sweep({"sweep.trials=2", "scheduler.algorithm=pbt", "scheduler.mutate=['x']"});
  const std::uint64_t donors = sweep->next(0, 0)->seed;
  EXPECT_NE(sweep->next(1, 0)->seed, donors);
  sweep.report(0, 1, 1);
  EXPECT_EQ(sweep.report(1, 1, 2), Verdict::pause);
  sweep->paused(1, 0);
  EXPECT_EQ(sweep->next(1, 0).value().seed, donors);
  sweep.relaunch();
  for (const int slot : {0, 1}) EXPECT_EQ(sweep->next(slot, 0).value().seed, donors);
}

TEST(Study, GivesUpOnlyIfNoTrialHasReported) {
  Sweep sweep;
  sweep.fail_at_once(4);
  EXPECT_FALSE(sweep->health().blames_code());
  sweep.fail_at_once(1);
  EXPECT_TRUE(sweep->health().blames_code());
  EXPECT_EQ(sweep.start(), -1);
  sweep.relaunch();
  sweep.train({1, 1, 1});
  sweep.fail_at_once(10);
  EXPECT_FALSE(sweep->health().blames_code());
}

TEST(Retention, SavesWhenTheIntervalHasPassedAndToPause) {
  Sweep sweep({"checkpoint.interval=60"});
  sweep.start();
  sweep.now = 59;
  sweep.report(0, 1, 5);
  EXPECT_EQ(sweep.files(), "");
  sweep.now = 60;
  sweep.report(0, 2, 5);
  sweep.start(1);
  EXPECT_EQ(sweep.report(1, 1, 5, true), Verdict::pause);
  EXPECT_EQ(sweep.files(), "0@2 1@1");
}

TEST(Retention, SavesAndKeepsOnlyTheBestTrials) {
  Sweep sweep({"checkpoint.keep=2"});
  for (const double loss : {std::nan(""), 5.0, 3.0, 9.0, 4.0, 4.0}) sweep.train({0, 0, loss});
  EXPECT_EQ(sweep.files(), "2@3 4@3");
  EXPECT_EQ(sweep.saves, 4);
  sweep.relaunch({"checkpoint.keep=1"});
  EXPECT_EQ(sweep.files(), "2@3");
}

TEST(Retention, KeepsTheBestEpochBesideTheLatestUntilTheEnd) {
  Sweep sweep({"sweep.score=best", "checkpoint.interval=0"});
  sweep.report(sweep.start(), 1, 1);
  sweep.report(0, 2, 2);
  EXPECT_EQ(sweep.files(), "0@1 0@2");
  sweep.report(0, 3, 3);
  sweep->returned(0, 0);
  EXPECT_EQ(sweep.files(), "0@1");
}

TEST(Retention, AFailedTrialKeepsItsCheckpointAlsoAfterAResume) {
  Sweep sweep({"checkpoint.keep=1", "checkpoint.interval=0"});
  sweep.report(sweep.start(), 1, 0);
  sweep->failed(0, "no luck", 0);
  sweep.train({9, 9, 9});
  sweep.relaunch();
  EXPECT_EQ(sweep.files(), "0@1 1@3");
}

TEST(Retention, ATrialThatIsRetriedNoLongerCompetesForAPlace) {
  Sweep sweep({"checkpoint.keep=1", "checkpoint.interval=0"});
  sweep.report(sweep.start(), 1, 0);
  sweep->failed(0, "no luck", 0);
  sweep->retry_failed();
  sweep.start(1);
  sweep.train({9, 9, 9});
  EXPECT_EQ(sweep.files(), "0@1 1@3");
}

TEST(Retention, KeepsAFileThatWasWrittenAgainUnderItsName) {
  Sweep sweep({"checkpoint.interval=0"});
  sweep.report(sweep.start(), 1, 5);
  sweep.relaunch();
  sweep.report(sweep.start(), 1, 5);
  EXPECT_EQ(sweep.files(), "0@1");
}

// Slot 0 trains trial 0, while trials 1 to 3 fail on slot 1.
void make_slot_one_suspect(Sweep& sweep) {
  sweep.report(sweep.start(0), 1, 5);
  sweep.fail_at_once(3, 1);
  const auto warnings = sweep->health().take_warnings();
  EXPECT_TRUE(warnings.size() == 1 && warnings[0].slot == 1 && !warnings[0].broken);
  EXPECT_EQ(sweep.start(1), -1);
}

TEST(NodeHealth, RetiresASlotWhoseFailedTrialWorksElsewhereAndReopensItsVictims) {
  Sweep sweep;
  make_slot_one_suspect(sweep);
  sweep->returned(0, 0);
  EXPECT_EQ(sweep.start(0), 3);
  sweep.report(3, 1, 5);
  EXPECT_TRUE(sweep->health().take_warnings().at(0).broken);
  EXPECT_EQ(sweep.states(), "cppr");
  sweep.now = 1e6;
  EXPECT_EQ(sweep.start(1), -1);
}

TEST(NodeHealth, ClearsASlotWhoseTrialFailsElsewhereTooAndGrowsMorePatient) {
  Sweep sweep;
  make_slot_one_suspect(sweep);
  sweep->returned(0, 0);
  sweep.fail_at_once(1, 0);
  sweep.start(0);
  sweep.fail_at_once(6, 1);
  EXPECT_EQ(sweep.states(), "cfffrffffff");
  EXPECT_EQ(sweep.start(1), -1);
}

TEST(NodeHealth, ASuspectDoesNotRestForEver) {
  Sweep sweep;
  make_slot_one_suspect(sweep);
  sweep.now = 600;
  EXPECT_EQ(sweep.start(1), 4);
}

TEST(NodeHealth, TheOnlySlotNeverRests) {
  Sweep sweep({"sweep.give_up_after=0"});
  sweep.fail_at_once(20);
  EXPECT_EQ(sweep.states(), std::string(20, 'f'));
  EXPECT_TRUE(sweep->health().take_warnings().empty());
}

}  // namespace
}  // namespace hpsweep
