#include "sweep/run/root.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/sweep/run/driven.hpp"

namespace hpsweep {
namespace {

// The two ranks of a trial.
struct Pair {
  explicit Pair(const std::string& combine = "mean", const SilentPeers& silent = {})
      : root(0, {}, settings(combine), silent), peer(1, {}, settings(combine)) {}

  static Overrides settings(const std::string& combine) {
    if (combine.empty()) return {"trial.ranks=2"};
    return {"trial.ranks=2", "trial.combine=" + combine};
  }

  // Both report, and the coordinator lets the trial go on. Returns the row.
  Metrics report(const Metrics& of_root, const Metrics& of_peer) {
    peer->report(of_peer, {}, 0);
    EXPECT_EQ(peer.actions(), "wait");
    peer.pass_to(root);
    root->report(of_root, {}, 0);
    root.actions();
    root.reply();
    root.pass_to(peer);
    EXPECT_EQ(peer.actions(), "return");
    return root.last<Report>().report.metrics;
  }

  static bool ask(Driven& rank, double now) {
    rank->ask_should_checkpoint(now);
    EXPECT_EQ(rank.actions(now), "return");
    return rank->should_checkpoint();
  }

  void begin_loop() {
    for (auto [rank, other] : {std::pair(&peer, &root), std::pair(&root, &peer)}) {
      (*rank)->enter_loop(true);
      rank->actions();
      rank->pass_to(*other);
    }
    for (Driven* rank : {&root, &peer}) {
      EXPECT_EQ(rank->actions(), "return");
      (*rank)->next_epoch();
      rank->actions();
    }
  }

  void end() {
    peer->returned();
    peer.actions();
    peer.pass_to(root);
    root->returned();
    root.actions();
    root->all_returned();
  }

  Driven root, peer;
};

const RunMachine::ReportOptions with_checkpoint{.saves = {.checkpoint = "trials/4/a"}};

TEST(Root, ARowHasTheMeanOfTheRanksThatReportEachMetric) {
  EXPECT_EQ(Pair().report({{"loss", 1}, {"a", 3}}, {{"b", 5}, {"loss", 2}}),
            (Metrics{{"loss", 1.5}, {"a", 3}, {"b", 5}}));
  EXPECT_TRUE(std::isnan(Pair().report({{"loss", 1}}, {{"loss", NAN}}).at(0).second));
  EXPECT_EQ(Pair("first").report({{"loss", 1}}, {{"loss", NAN}, {"b", 5}}), (Metrics{{"loss", 1}}));
}

TEST(Root, APlaceholderIsRefusedAndAnyOtherMeanIsAnnouncedUnlessTheConfigSays) {
  for (const double placeholder : {0.0, -1.0, 1e9, HUGE_VAL})
    EXPECT_THROW(Pair("").report({{"loss", 0.3}}, {{"loss", placeholder}}), Error);
  EXPECT_EQ(Pair().report({{"loss", 0.5}}, {{"loss", 0}}), (Metrics{{"loss", 0.25}}));
  Pair pair("");
  pair.report({{"loss", 0.5}}, {{"loss", 0.5}});
  EXPECT_THROW((void)pair.root.last<Warning>(), std::logic_error);
  EXPECT_EQ(pair.report({{"loss", 0.5}}, {{"loss", 0}}), (Metrics{{"loss", 0.25}}));
  EXPECT_TRUE(pair.root.last<Warning>().text.starts_with("loss differs between"));
}

TEST(Root, InTheLoopOfEpochsAnyRankMayReportAndAllSave) {
  Pair pair;
  pair.begin_loop();
  pair.peer->report({{"loss", 2}}, {}, 0);
  EXPECT_EQ(pair.peer.actions(), "return");
  pair.root->next_epoch();
  EXPECT_EQ(pair.root.actions(), "sync wait");
  pair.peer->next_epoch();
  EXPECT_EQ(pair.peer.actions(), "sync wait");
  pair.peer.pass_to(pair.root);
  EXPECT_EQ(pair.root.actions(), "report wait");
  EXPECT_EQ(pair.root.last<Report>().report.metrics, (Metrics{{"loss", 2}}));
  EXPECT_EQ(pair.root.reply({.verdict = Verdict::pause, .checkpoint = {.now = true}}),
            "trial4-epoch1-run2.h5 saved unwind");
  pair.root.pass_to(pair.peer);
  EXPECT_EQ(pair.peer.actions(), "trial4-epoch1-run2.h5 unwind");
}

TEST(Root, AllRanksBeginTheLoopAfterAnEpochThatRankZeroHasReportedAlone) {
  Pair pair("first");
  pair.root.report({});
  pair.begin_loop();
  EXPECT_EQ(std::pair(pair.peer->epochs_done(), pair.peer->iteration()), std::pair(1, 1));
}

TEST(Root, WaitsWithoutLimitForARankThatHasReportedSoFar) {
  Pair pair;
  pair.report({{"loss", 1}}, {{"loss", 1}});
  pair.root->report({{"loss", 1}}, with_checkpoint, 0);
  EXPECT_EQ(pair.root.actions(1e6), "wait");
  pair.peer->report({{"loss", 1}}, with_checkpoint, 0);
  pair.peer.actions();
  pair.peer.pass_to(pair.root);
  EXPECT_EQ(pair.root.actions(1e6), "report wait");
  EXPECT_TRUE(pair.root.last<Report>().checkpoint.value().needs_same_ranks);
}

TEST(Root, WaitsInVainForASilentRankOnlyOnce) {
  Pair pair;
  pair.root->report({{"loss", 1}}, {}, 1);
  EXPECT_EQ(pair.root.actions(5), "wait");
  EXPECT_EQ(pair.root.actions(6), "warning report wait");
  pair.root.reply({}, 6);
  pair.root->report({{"loss", 1}}, {}, 7);
  EXPECT_EQ(pair.root.actions(7), "report wait");
  Pair next_run("", pair.root.silent);
  EXPECT_EQ(next_run.root.report({}), "return");
}

TEST(Root, DoesNotWaitForASilentRankUntilTheTrialStalls) {
  Driven root(0, {}, {"trial.ranks=2", "trial.stall_timeout=30"});
  root->report({{"loss", 1}}, {}, 100);
  EXPECT_EQ(root.actions(115), "warning report wait");
}

TEST(Root, ALateRowCorrectsTheMeanIfItsRankCatchesUp) {
  const auto corrected = [](int rows_of_root) {
    Pair pair("mean", {.of_rows = {1}});
    for (int row = 0; row < rows_of_root; ++row) pair.root.report({});
    pair.peer->report({{"loss", 3}}, {}, 0);
    pair.peer.actions();
    pair.end();
    return pair.root.actions().starts_with("amend") && pair.root.last<Amend>().corrects &&
           pair.root.last<Amend>().metrics == Metrics{{"loss", 2}};
  };
  EXPECT_TRUE(corrected(1));
  EXPECT_FALSE(corrected(2));
}

TEST(Root, WhatTheRanksReturnOrAddAfterTheirLastEpochIsAveragedToo) {
  Pair pair;
  pair.root->report({{"loss", 1}}, {.last = true}, 0);
  pair.peer->report({{"loss", 2}}, {.last = true}, 0);
  pair.end();
  EXPECT_EQ(pair.root.actions(), "report wait");
  EXPECT_EQ(pair.root.last<Report>().report.metrics, (Metrics{{"loss", 1.5}}));

  Pair tested;
  tested.report({{"loss", 1}, {"again", 1}}, {{"loss", 1}, {"again", 1}});
  tested.root->report({{"test", 1}, {"again", 7}}, {}, 0);
  tested.peer->report({{"test", 2}}, {}, 0);
  tested.peer.actions();
  tested.end();
  EXPECT_EQ(tested.root.actions(), "amend return");
  EXPECT_EQ(tested.root.last<Amend>().metrics, (Metrics{{"test", 1.5}, {"final_again", 7}}));
}

TEST(Root, TheRankThatAsksFirstFixesTheAnswerForAll) {
  Pair pair;
  EXPECT_FALSE(Pair::ask(pair.root, 0));
  pair.root->wind_down();
  EXPECT_TRUE(Pair::ask(pair.root, 0));
  pair.root.pass_to(pair.peer);
  EXPECT_FALSE(Pair::ask(pair.peer, 0));
  EXPECT_TRUE(Pair::ask(pair.peer, 0));

  Pair other;
  other.peer->ask_should_checkpoint(0);
  EXPECT_EQ(other.peer.actions(), "wait");
  other.peer.pass_to(other.root);
  other.peer->receive(other.root->news_for_peers(0).value().message);
  EXPECT_EQ(other.peer.actions(), "return");
  other.root->wind_down();
  EXPECT_EQ(Pair::ask(other.root, 0), other.peer->should_checkpoint());
}

TEST(Root, ACheckpointBetweenTwoEpochsCountsOnceEveryRankHasGotPastIt) {
  Pair pair;
  Pair::ask(pair.root, 0);
  pair.root.pass_to(pair.peer);
  Pair::ask(pair.peer, 0);
  pair.peer.pass_to(pair.root);
  pair.root->report({}, with_checkpoint, 100);
  EXPECT_EQ(pair.root.actions(299), "wait");  // Twice as long as its own part took.
  pair.peer->report({}, with_checkpoint, 0);
  EXPECT_EQ(pair.peer.actions(), "wait");
  pair.peer.pass_to(pair.root);
  pair.root->wind_down();
  EXPECT_EQ(pair.root.actions(299), "saved unwind");
  pair.root.pass_to(pair.peer);
  EXPECT_EQ(pair.peer.actions(), "unwind");
}

TEST(Root, RanksThatSaveAtDifferentStepsDoNotWaitForEachOtherForEver) {
  Pair pair;
  pair.peer->report({}, with_checkpoint, 0);
  EXPECT_EQ(pair.peer.actions(100), "return");
  pair.peer.pass_to(pair.root);
  for (const char* expected : {"saved return", "return"}) {
    pair.root->report({}, with_checkpoint, 0);
    EXPECT_EQ(pair.root.actions(100), expected);
  }
}

TEST(Root, ACheckpointThatARankHasNotReportedCountsOnlyOnceTheCodeHasTrainedOn) {
  Pair pair;
  pair.root->report({{"loss", 1}}, with_checkpoint, 0);
  EXPECT_EQ(pair.root.actions(1e6), "warning report wait");
  EXPECT_FALSE(pair.root.last<Report>().checkpoint);
  EXPECT_EQ(pair.root.reply({.pause_once_saved = true}), "return");
  pair.root->ask_should_checkpoint(0);
  EXPECT_EQ(pair.root.actions(), "saved unwind");
  EXPECT_EQ(pair.root.last<CheckpointSaved>().checkpoint.epoch, 1);
  // The slot's next run knows that this rank saves nothing.
  Pair next_run("mean", pair.root.silent);
  next_run.root.report({}, with_checkpoint);
  EXPECT_TRUE(next_run.root.last<Report>().checkpoint);
}

TEST(Root, RanksThatNameDifferentCheckpointsAreRefused) {
  Pair pair;
  pair.peer->report({{"loss", 1}}, {.saves = {.checkpoint = "trials/4/b"}}, 0);
  pair.peer.actions();
  pair.peer.pass_to(pair.root);
  pair.root->report({{"loss", 1}}, with_checkpoint, 0);
  EXPECT_THROW(pair.root.actions(), Error);
}

TEST(Root, CodeThatSavesOnRequestDoesSoOnEveryRank) {
  Pair pair;
  for (Driven* rank : {&pair.root, &pair.peer})
    (*rank)->report({{"loss", 1}}, {.saves = {.saves_on_request = true}}, 0);
  EXPECT_EQ(pair.root.actions(1e6), "wait");
  pair.peer.actions();
  pair.peer.pass_to(pair.root);
  pair.root.actions();
  EXPECT_EQ(pair.root.reply({.verdict = Verdict::pause, .checkpoint = {.now = true}}), "save wait");
  pair.root.pass_to(pair.peer);
  EXPECT_EQ(pair.peer.actions(), "save wait");
  pair.peer.pass_to(pair.root);
  EXPECT_EQ(pair.root.actions(), "saved unwind");
  pair.root.pass_to(pair.peer);
  EXPECT_EQ(pair.peer.actions(), "unwind");
}

TEST(Root, APeerThatIsBehindLeavesAtTheReportAtWhichRankZeroDid) {
  Driven peer(1, {}, Pair::settings("mean"));
  peer->receive(RootNews{7, {.rows = 2}, 2, Verdict::stop});
  for (const char* expected : {"return", "unwind"}) {
    peer->report({{"loss", 1}}, {}, 0);
    EXPECT_EQ(peer.actions(), expected);
  }
}

}  // namespace
}  // namespace hpsweep
