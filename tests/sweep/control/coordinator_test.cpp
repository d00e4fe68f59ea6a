#include "sweep/control/coordinator.hpp"

#include <gmock/gmock.h>

#include <functional>
#include <set>

#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

using testing::HasSubstr;

// A coordinator on a grid of 10 trials.
class Launch {
 public:
  struct Options {
    int slots = 1;
    Overrides overrides;
    std::optional<double> deadline;
    bool searcher_answers = true;
    std::vector<Record> journal;
    std::vector<CrashNote> crashes;
  };

  explicit Launch(const Options& options)
      : study(config_of("[params]\nx.int = [0, 9]", options.overrides)),
        journal(options.journal),
        searcher_answers(options.searcher_answers) {
    for (const Record& record : journal) study.replay(record);
    Offer offer{.job = {.name = "only", .slots = options.slots},
                .seconds_given = options.deadline.value_or(0),
                .batch = {.seconds_left = options.deadline}};
    const int width = study.config().trial.sizing.most_ranks();
    offer.slots.resize(options.slots);
    for (int rank = 0; rank < options.slots * width; ++rank) {
      offer.ranks.push_back({rank, "n1"});
      offer.slots[rank / width].push_back(rank);
    }
    handle(event::Launch{.offer = offer, .crashes = options.crashes});
    handle(event::Tick{});
  }

  Effects handle(const Event& event) {
    Effects effects = coordinator_.handle(event, {now, now});
    journal.insert(journal.end(), effects.records.begin(), effects.records.end());
    for (const auto& [rank, message] : effects.to_workers) {
      if (const auto* start = std::get_if<StartRun>(&message)) runs[rank] = *start;
    }
    for (const Notice& notice : effects.notices) notices += notice.text + "\n";
    if (effects.exit) closing = effects.exit;
    if (effects.search && searcher_answers) send(0, serve(*searcher_, *effects.search));
    return effects;
  }
  Effects send(int rank, ToCoordinator message) {
    return handle(event::Message{rank, std::move(message)});
  }

  // A trial that can checkpoint does so when asked, as with epochs().
  ReportReply report(int rank, int epoch, double seconds, bool can_checkpoint, double loss = 1) {
    const Effects effects =
        send(rank, Report{.run_id = runs[rank].run_id,
                          .report = {epoch, seconds, {{"loss", loss}}, false, can_checkpoint},
                          .saves_on_request = can_checkpoint});
    return std::get<ReportReply>(effects.to_workers.at(0).second);
  }
  void end(int rank, Outcome outcome) {
    const RunId id = runs[rank].run_id;
    send(rank, RunEnded{id, outcome, "the cause", true});
    send(rank, SlotReleased{id});
  }
  // With a heartbeat from every rank but `frozen`.
  void pass_time(double seconds, int frozen = -1) {
    now += seconds;
    for (const auto& run : std::map(runs)) {
      if (run.first != frozen) send(run.first, Heartbeat{run.second.run_id});
    }
    handle(event::Tick{});
  }

  [[nodiscard]] std::string states() const {
    std::string letters;
    for (TrialId trial = 0; trial < study.history().size(); ++trial)
      letters += state_name(study.history()[trial].state).front();
    return letters;
  }

  Study study;
  std::vector<Record> journal;
  bool searcher_answers;
  double now = 0;
  std::map<int, StartRun> runs;  // The latest, by rank.
  std::string notices;
  std::optional<Closing> closing;

 private:
  Coordinator coordinator_{study};
  std::unique_ptr<Searcher> searcher_ = study.config().make_searcher();
};

constexpr double hour = 3600;

TEST(Coordinator, ATrialThatCannotCheckpointRunsOnToTheDeadline) {
  Launch launch({.overrides = {"trial.stall_timeout=0"}, .deadline = 24 * hour});
  launch.pass_time(13 * hour);
  EXPECT_EQ(launch.report(0, 1, 13 * hour, false).verdict, Verdict::proceed);
  launch.send(0, Signalled{Signal::sigusr1});
  EXPECT_EQ(launch.report(0, 2, 1, false).verdict, Verdict::proceed);
  launch.end(0, Outcome::returned);
  EXPECT_EQ(launch.states(), "c");
  EXPECT_EQ(launch.closing->reason, Interruption::signal);
}

TEST(Coordinator, ATrialThatCanCheckpointPausesWhenNoEpochFits) {
  Launch launch({.overrides = {"trial.stall_timeout=0"}, .deadline = 24 * hour});
  launch.pass_time(13 * hour);
  const ReportReply reply = launch.report(0, 1, 13 * hour, true);
  EXPECT_TRUE(reply.verdict == Verdict::pause && reply.checkpoint.now);
  launch.end(0, Outcome::paused);
  EXPECT_EQ(launch.states(), "p");
  EXPECT_EQ(launch.closing->reason, Interruption::deadline);
}

TEST(Coordinator, AStopGivesATrialAMomentToReturnAfterWhatMayBeItsLastReport) {
  Launch launch({});
  launch.handle(event::StopRequested{});
  EXPECT_EQ(launch.report(0, 1, 1, false).verdict, Verdict::proceed);
  launch.pass_time(9);
  EXPECT_FALSE(launch.closing);
  launch.pass_time(1);
  EXPECT_EQ(launch.states(), "p");
  EXPECT_EQ(launch.closing->reason, Interruption::stop);
}

TEST(Coordinator, AnswersReportsWhileTheSearcherThinks) {
  Launch launch({.slots = 2, .overrides = {"sweep.trials=9", "search.algorithm=tpe"}});
  launch.searcher_answers = false;
  launch.report(0, 1, 1, false);
  launch.end(0, Outcome::returned);
  EXPECT_EQ(launch.report(1, 1, 1, false).verdict, Verdict::proceed);
  launch.end(1, Outcome::returned);
  EXPECT_EQ(launch.states(), "cc");
  EXPECT_FALSE(launch.closing);
  launch.send(0, Suggested{{{{"x", {std::int64_t{7}}}}}});
  EXPECT_EQ(launch.states(), "ccr");
  EXPECT_EQ(launch.runs[0].assignment.trial, 2);
}

TEST(Coordinator, AsksAheadOnlyOfASearcherThatKeepsSlotsWaiting) {
  for (const double seconds : {1e-4, 1.0}) {
    Launch launch({.slots = 8, .overrides = {"sweep.trials=99", "search.algorithm=tpe"}});
    launch.pass_time(10);
    launch.searcher_answers = false;
    launch.report(0, 1, 1, false);
    launch.end(0, Outcome::returned);
    launch.send(0, Suggested{{{{"x", {std::int64_t{7}}}}}, false, seconds});
    EXPECT_EQ(launch.study.new_trials().suggestions_in_hand(), seconds < 1 ? 0 : 2);
  }
}

TEST(Coordinator, CheckpointsAndSaysWhyWhenTheSearcherFails) {
  Launch launch({});
  launch.send(0, SearchFailed{"it broke"});
  EXPECT_TRUE(launch.report(0, 1, 1, true).checkpoint.now);
  launch.end(0, Outcome::paused);
  EXPECT_TRUE(launch.closing->kind == Closing::Kind::failed &&
              launch.closing->message == "it broke");
}

TEST(Coordinator, TakesNothingFromARunThatHasEnded) {
  Launch launch({.overrides = {"trial.timeout=5"}});
  const RunId first = launch.runs[0].run_id;
  launch.pass_time(5);
  launch.send(0, SlotReleased{first});
  EXPECT_EQ(launch.states(), "fr");
  EXPECT_TRUE(launch.send(0, Report{first, {1, 1, {{"loss", 1}}}}).records.empty());
  const Effects effects = launch.send(0, CheckpointSaved{first, {1, "trial0-epoch1.h5"}});
  EXPECT_TRUE(effects.records.empty());
  EXPECT_THAT(effects.files_to_delete, testing::ElementsAre("trial0-epoch1.h5"));
}

TEST(Coordinator, FreesASlotOnlyAfterBothTheCauseAndTheRelease) {
  Launch launch({});
  const RunId first = launch.runs[0].run_id;
  launch.send(0, SlotReleased{first});
  EXPECT_EQ(launch.states(), "r");
  launch.send(0, RunEnded{first, Outcome::failed, "late news"});
  EXPECT_EQ(launch.states(), "fr");
}

TEST(Coordinator, FailsTheTrialThatBrokeASlotInAnyOrderOfItsRanksMessages) {
  using Messages = std::vector<ToCoordinator>;
  const RunEnded failed{1, Outcome::failed, "illegal address"};
  const RankBroken broken{1, "its context is dead"};
  const SlotReleased released{1};
  const std::vector<std::array<Messages, 2>> cases{
      {Messages{broken, released}, Messages{failed, broken}},
      {Messages{broken, released}, Messages{failed}},
      {Messages{released}, Messages{failed, broken}},
      {Messages{failed, released}, Messages{broken}},
      {Messages{broken, failed, released}, Messages{broken}}};  // The ranks fell out of step.
  for (const auto& by_rank : cases) {
    std::vector<int> senders(by_rank[0].size(), 0);
    senders.insert(senders.end(), by_rank[1].size(), 1);
    do {
      SCOPED_TRACE(testing::PrintToString(senders));
      Launch launch({.overrides = {"trial.ranks=2"}});
      std::array<std::size_t, 2> sent{};
      for (const int rank : senders) launch.send(rank, by_rank[rank][sent[rank]++]);
      EXPECT_THAT(launch.states(), testing::AnyOf("f", "fp"));
      EXPECT_EQ(launch.study.history()[0].error, "illegal address");
      EXPECT_EQ(launch.closing.value_or(Closing{}).detail, "no slot is left");
      EXPECT_EQ(launch.notices.find("no more trials"), launch.notices.rfind("no more trials"));
    } while (std::ranges::next_permutation(senders).found);
  }
}

TEST(Coordinator, PausesTheTrialOfARankWhoseWorkerHasQuit) {
  Launch launch({});
  launch.send(0, RankBroken{0, "it has quit"});
  EXPECT_EQ(launch.states() + " " + launch.closing->detail, "p no slot is left");
}

TEST(Coordinator, StartsATrialAgainThatAnyRankHasPausedUnasked) {
  for (const Overrides& scheduler :
       {Overrides{}, Overrides{"scheduler.algorithm=asha", "scheduler.promote=true"}}) {
    for (const int rank : {0, 1}) {
      Overrides overrides{"trial.ranks=2", "sweep.epochs=9", "trial.retries=0"};
      overrides.insert(overrides.end(), scheduler.begin(), scheduler.end());
      Launch launch({.overrides = overrides});
      launch.send(rank, RunEnded{1, Outcome::paused});
      launch.send(0, SlotReleased{1});
      EXPECT_FALSE(launch.closing);
      EXPECT_EQ(launch.states(), "r");
      EXPECT_EQ(launch.runs[0].assignment.run, 2);
    }
  }
}

TEST(Coordinator, DoesNotTakeOneRanksPauseForTheOneThatItAskedFor) {
  Launch launch({.overrides = {"trial.ranks=2", "sweep.epochs=9", "scheduler.algorithm=asha",
                               "scheduler.promote=true"}});
  ASSERT_EQ(launch.report(0, 1, 1, true).verdict, Verdict::pause);
  launch.send(1, RunEnded{1, Outcome::paused});
  launch.send(0, SlotReleased{1});
  EXPECT_FALSE(launch.closing);
  EXPECT_EQ(launch.runs[0].run_id, 2);
}

TEST(Coordinator, RetiresBadSlotsBeforeItGivesUp) {
  Launch launch({.slots = 4});
  for (int round = 0; round < 3; ++round) {
    for (const int rank : {2, 3}) launch.end(rank, Outcome::failed);
  }
  EXPECT_FALSE(launch.closing);
  for (int turn = 0; !launch.closing && turn < 20; ++turn) {
    const int rank = turn % 2;
    if (launch.study.history()[launch.runs[rank].assignment.trial].ended()) continue;
    launch.report(rank, 1, 1, false);
    launch.end(rank, Outcome::returned);
    for (const int bad : {2, 3}) {
      const TrialRecord& trial = launch.study.history()[launch.runs[bad].assignment.trial];
      if (trial.state == TrialState::running && trial.slot == bad) launch.end(bad, Outcome::failed);
    }
  }
  EXPECT_EQ(launch.states(), "cccccccccc");
}

TEST(Coordinator, GivesUpOnceEverySlotHasFailed) {
  Launch launch({.slots = 2});
  for (int count = 0; count < 3; ++count) launch.end(0, Outcome::failed);
  launch.end(1, Outcome::failed);
  EXPECT_FALSE(launch.closing);
  launch.end(1, Outcome::failed);
  EXPECT_THAT(launch.closing->message, HasSubstr("gave up"));
}

TEST(Coordinator, LetsTheOtherSlotsCheckpointWhenARankFreezes) {
  Launch launch({.slots = 2});
  launch.pass_time(121, 1);
  EXPECT_EQ(launch.states(), "rp");
  EXPECT_TRUE(launch.report(0, 1, 1, true).checkpoint.now);
  launch.end(0, Outcome::paused);
  EXPECT_TRUE(launch.closing->ranks_lost);
  EXPECT_THAT(launch.closing->message, HasSubstr("rank 1 on n1 has not answered"));
}

TEST(Coordinator, FailsATrialThatIsKilledFourTimesAtOnePoint) {
  std::vector<Record> journal;
  std::string states;
  for (int run = 0; run < 7; ++run) {
    Launch launch({.journal = journal, .crashes = {{0, run, "killed", true}}});
    states += launch.states().front();
    if (run == 2) launch.report(0, 1, 1, false);  // It got further, so the count starts again.
    journal = launch.journal;
  }
  EXPECT_EQ(states, "rrrrrrf");
}

TEST(Coordinator, WarnsIfEveryScoreIsNan) {
  for (const double last : {std::nan(""), 1.0}) {
    Launch launch({.overrides = {"params.x.int=[0, 1]"}});
    for (const double loss : {std::nan(""), last}) {
      launch.report(0, 1, 1, false, loss);
      launch.end(0, Outcome::returned);
    }
    EXPECT_EQ(launch.notices.find("NaN") != std::string::npos, std::isnan(last));
  }
}

const Overrides promoting{"sweep.epochs=4", "scheduler.algorithm=asha", "scheduler.promote=true",
                          "scheduler.reduction=2"};
const Overrides population{"sweep.epochs=4", "scheduler.algorithm=pbt", "scheduler.mutate=x",
                           "scheduler.quantile=0.5"};

Overrides with(Overrides overrides, const Overrides& more) {
  overrides.insert(overrides.end(), more.begin(), more.end());
  return overrides;
}

enum class Code { saves, saves_bound, returns_at_once, never_saves, ignores_requests };

// Trains on the first slot, until the job leaves or has had that many runs.
void train(Launch& launch, const std::function<Code(TrialId)>& code_of, int runs = 1000) {
  for (; !launch.closing && runs > 0; --runs) {
    const auto [id, work, slot] = launch.runs.at(0);
    const Code code = code_of(work.trial);
    const bool saves = code == Code::saves || code == Code::saves_bound;
    const int ranks = launch.study.config().trial.sizing.most_ranks();
    ASSERT_TRUE(!work.resume_from || work.resume_from->fits(ranks));
    std::optional<Outcome> outcome;
    for (int epoch = work.resume_from ? work.resume_from->epoch + 1 : 1; !outcome; ++epoch) {
      const EpochReport report{
          epoch, 1, {{"loss", work.trial}}, epoch == 4, saves || code == Code::ignores_requests};
      const Effects effects = launch.send(0, Report{id, report, {}, saves});
      if (!effects.to_monitors.empty()) break;  // It is cancelled.
      const auto reply = std::get<ReportReply>(effects.to_workers.at(0).second);
      const Checkpoint checkpoint{.epoch = epoch,
                                  .file = checkpoint_name(work.trial, epoch, work.run),
                                  .ranks = ranks,
                                  .needs_same_ranks = code == Code::saves_bound};
      if (saves && reply.checkpoint.now) launch.send(0, CheckpointSaved{id, checkpoint});
      if (reply.verdict != Verdict::proceed || code == Code::returns_at_once)
        outcome = reply.verdict == Verdict::pause ? Outcome::paused : Outcome::returned;
    }
    if (outcome) launch.send(0, RunEnded{id, *outcome, "", true});
    launch.send(0, SlotReleased{id});
  }
}

std::function<Code(TrialId)> all(Code code) {
  return [code](TrialId /*trial*/) { return code; };
}

TEST(Coordinator, LetsBoundTrialsWaitForAJobOfTheirSize) {
  for (const Overrides& scheduler : {promoting, population}) {
    Launch first({.overrides = with(scheduler, {"trial.ranks=2"})});
    train(first, all(Code::saves_bound), 3);

    Launch other({.overrides = scheduler, .journal = first.journal});
    train(other, all(Code::saves_bound));
    const History& history = other.study.history();
    EXPECT_EQ(history.size(), 10);
    EXPECT_EQ(history.trials().count(TrialState::failed), 0);
    EXPECT_TRUE(history[0].state == TrialState::paused && history[0].bound_ranks() == 2);
    EXPECT_EQ(other.closing->reason, Interruption::ranks);
    EXPECT_THAT(other.closing->message, HasSubstr("for a job with trial.ranks = 2"));
    EXPECT_THAT(other.notices, HasSubstr("--set trial.ranks=2"));
    EXPECT_EQ(other.notices.find("--set"), other.notices.rfind("--set"));

    // A promotion that follows may be of a trial that is bound to one rank by now.
    std::vector<Record> journal = other.journal;
    for (const char* ranks : {"trial.ranks=2", "trial.ranks=1", "trial.ranks=2"}) {
      Launch next({.overrides = with(scheduler, {ranks}), .journal = journal});
      train(next, all(Code::saves_bound));
      journal = next.journal;
    }
    const Launch last({.overrides = scheduler, .journal = journal});
    EXPECT_EQ(last.closing->kind, JobEnd::done);
    EXPECT_EQ(last.study.history()[0].epochs(), 4);
    EXPECT_TRUE(last.study.history()[0].resizes.empty());
  }
}

TEST(Coordinator, DoesNotHaveAJobRequeuedForTrialsThatItCannotTake) {
  const Overrides two_trials = with(population, {"params.x.int=[0, 1]"});
  Launch first({.overrides = with(two_trials, {"trial.ranks=2"})});
  train(first, all(Code::saves_bound), 1);
  Launch other({.overrides = two_trials, .journal = first.journal});
  for (int epoch = 1; epoch < 3; ++epoch) other.report(0, epoch, 1, false);
  other.send(0, Signalled{Signal::sigusr1});
  other.end(0, Outcome::returned);
  EXPECT_EQ(other.closing->reason, Interruption::ranks);
}

TEST(Coordinator, SaysThatATrialGoesOnWithOtherRanks) {
  Launch first({.overrides = with(promoting, {"trial.ranks=2"})});
  train(first, all(Code::saves), 1);
  Launch other({.overrides = with(promoting, {"trial.ranks=3"}), .journal = first.journal});
  train(other, all(Code::saves));
  EXPECT_EQ(other.closing->kind, JobEnd::done);
  EXPECT_THAT(other.study.history()[0].resizes, testing::ElementsAre(Resize{1, 2, 3}));
  EXPECT_TRUE(other.study.history()[1].resizes.empty());
  EXPECT_THAT(other.notices, HasSubstr("trial 0 changes from 2 ranks to 3 after epoch 1"));
}

TEST(Coordinator, GoesOnPastTrialsThatMakeNoCheckpoint) {
  for (const Overrides& scheduler : {promoting, population}) {
    for (const Code odd : {Code::returns_at_once, Code::never_saves, Code::ignores_requests}) {
      for (const std::set<TrialId>& trials : {std::set{0}, {9}, {0, 1, 2, 3, 5, 6, 7}}) {
        Launch launch({.overrides = scheduler});
        train(launch, [&](TrialId trial) { return trials.contains(trial) ? odd : Code::saves; });
        ASSERT_EQ(launch.closing->kind, JobEnd::done) << launch.closing->message;
        for (const TrialId id : trials) {
          const TrialRecord& trial = launch.study.history()[id];
          EXPECT_EQ(trial.state, TrialState::completed) << trial.error;
          EXPECT_EQ(trial.epochs(), odd == Code::returns_at_once ? 1 : 4);
        }
      }
    }
  }
}

TEST(Coordinator, SoonRefusesToPauseCodeThatNeverSaves) {
  for (const Overrides& scheduler : {promoting, population}) {
    for (const Code code : {Code::returns_at_once, Code::never_saves, Code::ignores_requests}) {
      Launch launch({.overrides = scheduler});
      train(launch, all(code));
      EXPECT_EQ(launch.closing->status, ExitStatus::bad_input);
      EXPECT_THAT(launch.closing->message, HasSubstr("needs checkpoints, and trial 0 makes none"));
      EXPECT_EQ(launch.study.history().size(), 5);
      EXPECT_LE(launch.study.history().trials().epochs_done(), 10);

      Launch mended({.overrides = scheduler, .journal = launch.journal});
      train(mended, all(Code::saves));
      EXPECT_EQ(mended.closing->kind, JobEnd::done);
    }
  }
}

TEST(Coordinator, HearsEveryRunningTrialBeforeItBlamesTheCodeForNotSaving) {
  Launch launch({.slots = 2, .overrides = promoting});
  train(launch, all(Code::returns_at_once), 5);
  EXPECT_EQ(launch.states(), "crcccc");
  EXPECT_FALSE(launch.closing);
  launch.report(1, 1, 1, true);
  EXPECT_EQ(launch.states(), "crccccr");
}

TEST(Coordinator, ClosesInGoodOrderWhenAnInvariantBreaks) {
  Launch launch({});
  launch.send(0, SlotReleased{99});
  EXPECT_THAT(launch.closing->message, HasSubstr("a bug in hpsweep"));
  EXPECT_EQ(launch.states(), "p");
}

}  // namespace
}  // namespace hpsweep
