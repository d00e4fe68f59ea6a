#include "sweep/control/relay.hpp"

#include <gmock/gmock.h>

#include "core/base/fields.hpp"
#include "sweep/control/coordinator.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

Offer job_of(const std::string& name, int slots) {
  Offer offer{.job = {.name = name, .slots = slots}};
  for (int rank = 0; rank < slots; ++rank) {
    offer.ranks.push_back({rank, "n1"});
    offer.slots.push_back({rank});
  }
  return offer;
}

// A job of one slot that follows, and whichever job of one slot leads it.
class TwoJobs {
 public:
  TwoJobs() { change_leader(); }

  // What the last leader has not been given, or has not had answered, is lost.
  void change_leader() {
    study_.emplace(config_of("[params]\nx.int = [0, 9]", {"checkpoint.interval=0"}));
    for (const Record& record : journal_) study_->replay(record);
    coordinator_.emplace(*study_);
    searcher_ = study_->config().make_searcher();
    Offer leader = job_of(std::to_string(journal_.size()), 1);
    leader.code.hash = "v1";
    handle(event::Launch{leader, "", !journal_.empty()});
    handle(event::Tick{});
    handle(event::SlotsOffered{decode<Offer>(encode(relay.offer(now)))});
  }
  void pass_on(bool answer_arrives = true) {
    now.awake += 0.1;
    now.wall += 0.1;
    handle(event::Relayed{"follower", relay.take_batch(now).value()}, answer_arrives);
  }
  void report(int epoch, double seconds = 1) {
    relay.send(0, Report{run.run_id, {epoch, seconds, {{"loss", 1}}, false, true}, {}, true}, now);
  }
  [[nodiscard]] const TrialRecord& trial() const { return study_->history()[run.assignment.trial]; }
  [[nodiscard]] const History& history() const { return study_->history(); }
  [[nodiscard]] double read_interval() {
    handle(event::Relayed{"follower", {.clock = now.awake}});
    return coordinator_->read_interval("follower");
  }

  Time now;
  Relay relay{job_of("follower", 1), std::nullopt, now};
  StartRun run;
  int replies = 0;
  std::optional<Closing> closing, leaders_closing;

  Effects handle(const Event& event, bool answer_arrives = true) {
    Effects effects = coordinator_->handle(event, now);
    journal_.insert(journal_.end(), effects.records.begin(), effects.records.end());
    const Orders& orders = effects.to_jobs["follower"];
    if (answer_arrives) relay.receive(orders, now);
    for (const auto& [rank, message] : orders.to_workers) {
      if (const auto* start = std::get_if<StartRun>(&message)) run = *start;
      replies += answer_arrives && std::holds_alternative<ReportReply>(message) ? 1 : 0;
    }
    if (orders.exit) closing = orders.exit;
    if (effects.search) handle(event::Message{0, serve(*searcher_, *effects.search)});
    if (effects.exit) leaders_closing = effects.exit;
    return effects;
  }

 private:
  std::vector<Record> journal_;
  std::optional<Study> study_;
  std::optional<Coordinator> coordinator_;
  std::unique_ptr<Searcher> searcher_;
};

TEST(Relay, AReportThatWasJournalledAndNeverAnsweredGetsOneAnswerAndOneRow) {
  TwoJobs jobs;
  jobs.report(1);
  jobs.pass_on(false);
  jobs.change_leader();
  EXPECT_EQ(jobs.replies, 1);
  EXPECT_EQ(jobs.trial().rows.size(), 1);
  EXPECT_EQ(jobs.trial().runs, 1);
}

TEST(Relay, ACheckpointThatWasDeletedIsNotJournalledAgain) {
  TwoJobs jobs;
  for (const char* file : {"trials/1/hpsweep-a", "trials/1/hpsweep-b"})
    jobs.relay.send(0, CheckpointSaved{jobs.run.run_id, {0, file}}, jobs.now);
  jobs.pass_on(false);
  jobs.change_leader();
  EXPECT_EQ(jobs.trial().saves, 2);
  EXPECT_THAT(jobs.trial().checkpoints, testing::ElementsAre(Checkpoint{0, "trials/1/hpsweep-b"}));
}

TEST(Relay, ANewLeaderFailsTheTrialThatBrokeASlot) {
  TwoJobs jobs;
  const RunId run_id = jobs.run.run_id;
  jobs.report(1);  // A trial that fails before its first report is tried again in another job.
  jobs.relay.send(0, RankBroken{run_id, "its context is dead"}, jobs.now);
  jobs.pass_on();
  jobs.change_leader();
  jobs.relay.send(0, RunEnded{run_id, Outcome::failed, "illegal address"}, jobs.now);
  jobs.relay.send(0, SlotReleased{run_id}, jobs.now);
  jobs.pass_on();
  EXPECT_EQ(jobs.trial().error, "illegal address");
  EXPECT_EQ(jobs.closing.value_or(Closing{}).detail, "no slot is left");
}

TEST(Relay, AHaltFailsEveryJobAtOnceAndNoTrial) {
  TwoJobs jobs;
  for (const char* cause : {"the first cause", "a later one"})
    jobs.relay.send(0, Halt{cause}, jobs.now);
  jobs.pass_on();
  for (const auto& closing : {jobs.closing, jobs.leaders_closing}) {
    EXPECT_EQ(closing.value().message, "the first cause");
    EXPECT_EQ(closing.value().status, ExitStatus::bad_input);
  }
  EXPECT_EQ(jobs.history().size(), 2);
  EXPECT_EQ(jobs.history().trials().count(TrialState::paused), 2);
  EXPECT_TRUE(jobs.history().jobs().closed());
}

TEST(Relay, AJobWithOtherCodeCannotJoin) {
  for (const std::string hash : {"v1", "v2"}) {
    Offer offer = job_of("late", 1);
    offer.code.hash = hash;
    const auto exit = TwoJobs().handle(event::SlotsOffered{offer}).to_jobs["late"].exit;
    ASSERT_EQ(exit.has_value(), hash == "v2");
    if (!exit) continue;
    EXPECT_THAT(exit->message, testing::HasSubstr("other code (v2, not v1)"));
    EXPECT_EQ(exit->status, ExitStatus::bad_input);
  }
}

TEST(Relay, ANewLeadersClockChangesNoTrialsSeconds) {
  TwoJobs jobs;
  jobs.now = {5, 3600};
  jobs.change_leader();
  EXPECT_EQ(jobs.trial().seconds, 5);
}

TEST(Relay, ANewLeaderDoesNotPutOffTheEndAfterASigterm) {
  TwoJobs jobs;
  jobs.relay.send(0, Signalled{Signal::sigterm}, jobs.now);
  jobs.now = {15, 15};
  jobs.change_leader();
  EXPECT_FALSE(jobs.closing);
  jobs.now = {20, 20};
  jobs.handle(event::Tick{});
  EXPECT_EQ(jobs.closing.value().detail, "SIGTERM");
}

TEST(Relay, TheLeaderReadsOftenOnlyWhenAReportIsDue) {
  TwoJobs jobs;
  jobs.report(1, 10);
  jobs.pass_on();
  EXPECT_EQ(jobs.read_interval(), 0.25);
  jobs.now.awake += 9;
  EXPECT_EQ(jobs.read_interval(), 0.025);
}

TEST(Relay, WritesNoMoreOftenForMoreSlots) {
  const auto batches = [](int slots) {
    Relay relay(job_of("job", slots), std::nullopt, {});
    int count = 0;
    for (int step = 0; step < 1000; ++step) {
      const Time now{step * 1e-3};
      for (int rank = 0; rank < slots; ++rank) relay.send(rank, Warning{}, now);
      count += relay.take_batch(now) ? 1 : 0;
    }
    return count;
  };
  EXPECT_EQ(batches(30), batches(1));
  EXPECT_LE(batches(1), 50);
}

TEST(Relay, LeavesByItselfWhenNoLeaderAnswers) {
  Relay relay(job_of("job", 1), 1000, {});
  relay.offer({});
  EXPECT_FALSE(relay.reason_to_leave({599, 599}, 600));
  EXPECT_EQ(relay.reason_to_leave({600, 600}, 600).value().reason, Interruption::stalled);
  EXPECT_EQ(relay.reason_to_leave({0, 990}, 600).value().reason, Interruption::deadline);
}

}  // namespace
}  // namespace hpsweep
