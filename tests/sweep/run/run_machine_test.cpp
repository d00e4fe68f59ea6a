#include "sweep/run/run_machine.hpp"

#include <gtest/gtest.h>

#include "core/base/text.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

// Run 7 of a trial of three epochs.
class Driven {
 public:
  explicit Driven(int rank = 0, std::optional<Checkpoint> from = {})
      : machine_(config_, {7, {.trial = 4, .run = 2, .resume_from = std::move(from)}}, rank, 0) {}

  RunMachine* operator->() { return &machine_; }

  // Performs the actions up to the call's end or a wait, and names them.
  std::string actions() {
    std::vector<std::string> names;
    while (true) {
      const Action next = machine_.next(0);
      if (const auto* send = std::get_if<action::Send>(&next)) {
        sent.push_back(send->message);
        names.emplace_back(std::visit([](const auto& held) { return held.tag; }, send->message));
      } else if (const auto* write = std::get_if<action::WriteCheckpoint>(&next)) {
        names.push_back(write->file);
        write->in_background ? machine_.checkpoint_copied()
                             : machine_.checkpoint_saved({.file = write->file}, 0, 0);
      } else if (std::holds_alternative<action::AwaitWrite>(next)) {
        names.emplace_back("await-write");
      } else if (std::holds_alternative<action::LoadCheckpoint>(next)) {
        names.emplace_back("load");
      } else if (const auto* step = std::get_if<action::Synchronize>(&next)) {
        names.emplace_back("sync");
        machine_.synchronized(step->word);
      } else if (!std::holds_alternative<action::SendToPeers>(next)) {
        names.emplace_back(std::holds_alternative<action::Wait>(next)     ? "wait"
                           : std::holds_alternative<action::Unwind>(next) ? "unwind"
                                                                          : "return");
        return join(names, " ");
      }
    }
  }

  std::string report(ReportReply reply, const RunMachine::ReportOptions& options = {}) {
    machine_.report({{"loss", 1}}, options, 0);
    EXPECT_EQ(actions(), "report wait");
    reply.run_id = 7;
    machine_.receive(reply);
    return actions();
  }

  void begin_first_epoch(bool has_state) {
    machine_.enter_loop(has_state);
    actions();
    machine_.next_epoch();
    actions();
  }

  std::vector<ToCoordinator> sent;

 private:
  Config config_ = config_of("epochs = 3");
  RunMachine machine_;
};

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
  const auto second_report = [](int next_judged_epoch, bool may_save, double now) {
    Driven run;
    run.report({.next_judged_epoch = next_judged_epoch});
    run->report({{"loss", 1}}, {.saves = {.may_save = may_save}}, now);
    return run.actions();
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
  EXPECT_TRUE(run->should_checkpoint());
  run->report({}, {.saves = {.checkpoint = "trials/4/a"}}, 0);
  EXPECT_EQ(run.actions(), "saved unwind");
}

TEST(RunMachine, AnotherRankLeavesAtTheReportAtWhichRankZeroDid) {
  Driven run(1);
  run->receive(ReportReply{7, 2, Verdict::stop});
  for (const char* expected : {"return", "unwind"}) {
    run->report({{"loss", 1}}, {}, 0);
    EXPECT_EQ(run.actions(), expected);
  }
}

TEST(RunMachine, CodeThatDoesNotFitItsCheckpointFailsToResume) {
  const Checkpoint ours{1, "a.h5"}, theirs{1, "trials/4/a"};
  EXPECT_THROW(Driven(0, ours)->enter_loop(false), Error);
  EXPECT_THROW(Driven(0, theirs)->enter_loop(true), Error);
  EXPECT_THROW(Driven(0, ours)->returned(0), Error);
  Driven run(0, ours);
  run->fail(Outcome::failed, "the first cause");
  run.actions();
  run->fail(Outcome::failed, "a consequence");
  run.actions();
  ASSERT_EQ(run.sent.size(), 1U);
  EXPECT_EQ(std::get<RunEnded>(run.sent[0]).cause, "the first cause");
}

TEST(RunMachine, LetsQuickEpochsRunAheadUpToTheFirstThatMayEndTheTrial) {
  const auto limit = [](int next_judged_epoch, bool may_save, double seconds) {
    Driven run;
    run->restart_clock(1);
    run->report({{"loss", 1}}, {.saves = {.may_save = may_save}}, 1 + seconds);
    run.actions();
    EXPECT_EQ(run->epochs_without_reply(), 0);
    run->receive(ReportReply{.run_id = 7, .epoch = 1, .next_judged_epoch = next_judged_epoch});
    run.actions();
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
