#include "sweep/control/job_state.hpp"

#include <gmock/gmock.h>

#include "sweep/control/outbox.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

// A job of one slot that does not lead, and has 1,000 seconds left at time 0.
class OtherJob : public testing::Test {
 protected:
  Study study{config_of("[params]\nx.int = [0, 9]")};
  JobState job{{.job = {.name = "other"},
                .seconds_given = 1000,
                .ranks = {{0, "n2"}},
                .slots = {{0}},
                .batch = {.seconds_left = 1000}},
               false,
               0,
               std::make_shared<Config>(study.config()),
               study,
               {}};
};

TEST_F(OtherJob, KeepsItsFirstReasonToWindDownUnlessTheUserStopsIt) {
  EXPECT_TRUE(job.wind_down(out_of_time()));
  EXPECT_FALSE(job.wind_down(closing_for(Signalled{Signal::sigterm})));
  EXPECT_EQ(job.winding_down()->reason, Interruption::deadline);
  job.note_lost_ranks();
  EXPECT_FALSE(job.wind_down(closing_for(Stopping{})));
  EXPECT_EQ(job.winding_down()->reason, Interruption::stop);
  EXPECT_TRUE(job.has_lost_ranks());
}

TEST_F(OtherJob, AStopDoesNotHideAFailure) {
  job.wind_down(failure("it broke"));
  job.wind_down(closing_for(Stopping{}));
  EXPECT_EQ(job.winding_down()->message, "it broke");
}

TEST_F(OtherJob, CountsTheEpochsThatFitBeforeItsEarliestKnownEnd) {
  EXPECT_EQ(job.time_left(300, {}), TimeLeft::plenty);
  job.heard({.seconds_left = 500}, {});
  job.heard({.seconds_left = 1000}, {});
  EXPECT_EQ(job.time_left(300, {}), TimeLeft::one_epoch);
  EXPECT_EQ(job.time_left(400, {}), TimeLeft::no_epoch);
  job.wind_down(out_of_time());
  EXPECT_EQ(job.time_left(1, {}), TimeLeft::no_epoch);
}

TEST_F(OtherJob, IsAliveOnlyByAWordAfterItsLatestRunBegan) {
  job.heard({}, {5, 5});
  EXPECT_TRUE(job.is_alive_after(4));
  job.begin_run(job.slots().all()[0], 1, {6, 6});
  EXPECT_FALSE(job.is_alive_after(4));
  EXPECT_EQ(job.silent_seconds({8, 8}), 3);
}

TEST_F(OtherJob, SharesItsNoticesWithTheLeaderButKeepsItsLogs) {
  using testing::Field;
  Outbox outbox;
  outbox.warn_once("of the sweep");
  outbox.on_behalf_of(job, [&] {
    outbox.warn_once("of the sweep");
    outbox.notify(Notice::Kind::log, "logged", 0);
    outbox.notify(Notice::Kind::note, "noted");
  });
  const Effects effects = outbox.take();
  EXPECT_THAT(effects.notices, testing::ElementsAre(Field(&Notice::text, "warning: of the sweep"),
                                                    Field(&Notice::text, "noted")));
  EXPECT_THAT(effects.to_jobs.at("other").notices,
              testing::ElementsAre(Field(&Notice::text, "logged"), Field(&Notice::text, "noted")));
}

TEST(Closing, OnlyAWarningSignalLeavesTheJobItsTime) {
  EXPECT_EQ(seconds_to_cut_off({Signal::sigusr1}), std::nullopt);
  EXPECT_EQ(seconds_to_cut_off({Signal::sigusr2, true}), std::nullopt);
  EXPECT_EQ(seconds_to_cut_off({Signal::sigalrm}), seconds_after_sigterm);
  EXPECT_EQ(seconds_to_cut_off({Signal::sigterm, true}), seconds_after_sigterm);
  EXPECT_EQ(seconds_to_cut_off({Signal::sigint}), seconds_after_sigterm);
  EXPECT_EQ(seconds_to_cut_off({Signal::sigint, true}), 0);
}

}  // namespace
}  // namespace hpsweep
