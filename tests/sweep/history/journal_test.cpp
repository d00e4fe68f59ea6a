// The journal's bytes, and the history that its records add up to.
#include "sweep/history/journal.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/base/fields.hpp"
#include "core/base/files.hpp"
#include "sweep/history/history.hpp"

namespace hpsweep {
namespace {

using Records = std::vector<Record>;

const Records one_of_each{Launched{1.5, "0.1.0", "n1", "7", 4, 2, "[sweep]\n\tname = 'a\\b'"},
                          Created{0, {{"lr", {0.1}}, {"sizes", {Value::List{{1}, {"é"}}}}}},
                          Started{0, 2, 1, 4},
                          Reported{0, 3, 1, 0.25, Verdict::stop, {{"loss", NAN}, {"a", -HUGE_VAL}}},
                          Amended{0, 1, {{"test", 5e-324}}},
                          Concluded{0, 1, Verdict::complete},
                          Saved{0, {1, "0.h5", 5'000'000'000, 0xffffffff, 4, true}},
                          Released{0, "0.h5", 7},
                          Ended{0, 4, TrialState::failed, "no\nluck"},
                          Reopened{0},
                          Closed{5, JobEnd::done}};

std::string journal_of(const Records& records) {
  std::string journal = journal_header();
  for (const Record& record : records) append_line(journal, record);
  return journal;
}

std::string checksummed(std::string_view body) {
  return fmt::format("{:08x}\t{}\n", crc32_of(body), body);
}

// Writes out again what it has read.
struct Copier {
  std::string copy = journal_header();
  JournalParser parser{[this](const Record& record) { append_line(copy, record); }};
};

TEST(Journal, KeepsItsStoredFormat) {
  std::string expected;
  for (const char* body :
       {"hpsweep-journal\t6", "launched\t1.5\t0.1.0\tn1\t7\t4\t2\t[sweep]\\n\\tname = 'a\\\\b'",
        "created\t0\t2\tlr\tf\t0.1\tsizes\tl\t2\ti\t1\ts\té", "started\t0\t2\t1\t4\t1",
        "reported\t0\t3\t1\t0.25\t2\t2\tloss\tnan\ta\t-inf\t0", "amended\t0\t1\t1\ttest\t5e-324",
        "concluded\t0\t1\t3", "saved\t0\t1\t0.h5\t5000000000\t4294967295\t4\t1",
        "released\t0\t0.h5\t7", "ended\t0\t4\t4\tno\\nluck", "reopened\t0",
        "closed\t5\tdone\t\t"}) {
    expected += checksummed(body);
  }
  EXPECT_EQ(journal_of(one_of_each), expected);
}

// The records of a journal of format 2, as the present format writes them.
std::vector<std::string> migrated(const std::vector<std::string>& bodies) {
  std::vector<std::string> records;
  JournalParser parser([&](const Record& record) { records.push_back(encode(record)); });
  parser.feed(checksummed("hpsweep-journal\t2"));
  for (const std::string& body : bodies) parser.feed(checksummed(body));
  return records;
}

TEST(Journal, GivesOlderRunsTheRanksOfTheirJobs) {
  const std::vector<std::string> expected{
      "launched\t0\t\t\t\t5\t1\t[trial]\\ncombine = \"first\"\\nranks = 3\\n",
      "started\t0\t1\t0\t3\t1",
      "joined\t0\ta\t\t\t\t\t5\t0\t1\t0\t0\t0\t0\t1\t3\t0\t1",
      "joined\t0\tb\t\t\t\t\t4\t1\t2\t0\t0\t0\t0\t1\t2\t0\t2",
      "started\t1\t1\t2\t2\t1",
      "started\t2\t1\t0\t3\t1",
      "saved\t1\t1\ta.h5\t9\t9\t0\t0",
      "launched\t0\t\t\t\t4\t4\t[sweep]\\n\\n[trial]\\ncombine = \"first\"\\n",
      "started\t1\t1\t2\t1\t1",
      "started\t1\t1\t2\t7\t1"};
  EXPECT_EQ(
      migrated({"launched\t0\t\t\t\t5\t1\t[trial]\\nranks = 3\\n", "started\t0\t1\t0",
                "joined\t0\ta\t\t\t\t\t5\t0\t1\t0\t0\t0\t0",
                "joined\t0\tb\t\t\t\t\t4\t1\t2\t0\t0\t0\t0", "started\t1\t1\t2", "started\t2\t1\t0",
                "saved\t1\t1\ta.h5\t9\t9", "launched\t0\t\t\t\t4\t4\t[sweep]\\n\\n[trial]\\n",
                "started\t1\t1\t2", "hpsweep-journal\t3", "started\t1\t1\t2\t7"}),
      expected);
}

TEST(Journal, ReadsBackInPiecesOfAnySize) {
  const std::string journal = journal_of(one_of_each);
  for (std::size_t piece = 1; piece <= journal.size(); ++piece) {
    Copier copier;
    for (std::size_t at = 0; at < journal.size(); at += piece) {
      copier.parser.feed(journal.substr(at, piece));
    }
    ASSERT_EQ(copier.copy, journal) << piece;
    ASSERT_EQ(copier.parser.sound_bytes(), journal.size());
  }
}

TEST(Journal, DropsATailTornAtAnyByte) {
  const std::string journal = journal_of(one_of_each);
  for (std::size_t cut = 0; cut < journal.size(); ++cut) {
    // After a loss of power, some file systems show zeros for what was not yet written.
    for (const std::size_t zeros : {0, 100}) {
      const std::string torn = journal.substr(0, cut) + std::string(zeros, '\0');
      const std::size_t whole = torn.rfind('\n') + 1;
      Copier copier;
      copier.parser.feed(torn);
      ASSERT_EQ(copier.parser.sound_bytes(), whole);
      ASSERT_EQ(copier.copy, journal.substr(0, std::max(whole, journal_header().size())));
      ASSERT_FALSE(copier.parser.tail_is_damaged());
    }
  }
}

TEST(Journal, NamesTheLineOfAnyFlippedBitAndReadsNothingPastIt) {
  const std::string journal = journal_of(one_of_each);
  const std::size_t last_line = journal.rfind('\n', journal.size() - 2) + 1;
  for (std::size_t at = 0; at + 1 < journal.size(); ++at) {
    const std::string before = journal.substr(0, journal.substr(0, at).rfind('\n') + 1);
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = journal;
      damaged[at] ^= 1 << bit;
      Copier copier;
      try {
        copier.parser.feed(damaged);
        // With no good line after it, damage cannot be told from a crash.
        ASSERT_TRUE(at + 1 >= last_line && copier.parser.tail_is_damaged()) << at << " " << bit;
        ASSERT_EQ(copier.parser.sound_bytes(), before.size());
      } catch (const JournalDamage& damage) {
        ASSERT_EQ(damage.line, std::ranges::count(before, '\n') + 1);
        ASSERT_EQ(damage.sound_bytes, before.size());
      }
      ASSERT_EQ(copier.copy, before.empty() ? journal_header() : before);
    }
  }
}

TEST(Journal, RefusesALaterFormatWithoutCallingItDamage) {
  const std::string later = checksummed("hpsweep-journal\t99") + checksummed("novel\t1");
  for (const std::string& journal : {later, journal_of(one_of_each) + later}) {
    try {
      Copier().parser.feed(journal);
      ADD_FAILURE() << "it was read";
    } catch (const Error& error) {
      EXPECT_EQ(dynamic_cast<const JournalDamage*>(&error), nullptr);
      EXPECT_TRUE(std::string(error.what()).ends_with("use a newer hpsweep")) << error.what();
    }
  }
}

TEST(Journal, CallsARecordThatCannotFollowDamage) {
  for (const char* body : {"novel\t1", "reopened", "reopened\t0\t0", "reopened\t1", "reopened\t-1",
                           "created\t2\t0", "reported\t0\t0\t0\t0\t0\t0", "amended\t0\t1\t0",
                           "ended\t0\t0\t5\t", "saved\t0\t1\t../a.h5\t0\t0\t1\t0",
                           "saved\t0\t1\t..\t0\t0\t1\t0", "released\t0\t../journal"}) {
    History history({});
    JournalParser parser([&](const Record& record) { history.apply(record); });
    parser.feed(journal_of({Created{0}}));
    EXPECT_THROW(parser.feed(checksummed(body)), JournalDamage) << body;
  }
}

TEST(History, TakesACheckpointFromItsTrialsOwnDirectoryOnly) {
  History history({});
  history.apply(Created{0});
  for (const char* file : {"trials/0/last.ckpt", "trials/0/step-5/..model"}) {
    EXPECT_NO_THROW(history.apply(Saved{0, {1, file}})) << file;
    EXPECT_NO_THROW(history.apply(Released{0, file})) << file;
  }
  for (const char* file : {"", "trials/0", "trials/0/", "trials/0/.", "trials/0/a/../..",
                           "trials/0//a", "trials/1/a", "trials/00/a", "/trials/0/a", "logs/a"}) {
    EXPECT_THROW(history.apply(Saved{0, {1, file}}), Error) << file;
    EXPECT_THROW(history.apply(Released{0, file}), Error) << file;
  }
}

Reported loss(TrialId trial, int epoch, double value) {
  return {.trial = trial, .epoch = epoch, .metrics = {{"loss", value}}};
}

History history_of(const Records& records, const Objective& objective = {"loss"}) {
  History history(objective);
  for (const Record& record : records) history.apply(record);
  return history;
}

TEST(History, ScoresTheLastOrTheBestEpoch) {
  const Reported unmeasured{.epoch = 3, .metrics = {{"other", 0}}};
  const std::vector<std::pair<Records, const char*>> cases{
      {{loss(0, 1, 2), loss(0, 2, 1), loss(0, 3, 3)}, "3@3 1@2 3@3"},
      {{loss(0, 1, NAN), loss(0, 2, 1), loss(0, 3, 1), loss(0, 4, HUGE_VAL)}, "inf@4 1@2 1@2"},
      {{loss(0, 1, 2), loss(0, 2, 1), loss(0, 3, 9), loss(0, 2, 3)}, "3@2 2@1 3@2"},
      {{loss(0, 1, 2), unmeasured}, "2@3 2@1 2@1"},
      {{loss(0, 3, 2), unmeasured}, "-1@3 -1@0 -1@0"},
      {{unmeasured, Amended{0, 3, {{"loss", 4}}}}, "4@3 4@3 4@3"},
      {{unmeasured, loss(0, 4, 5), Amended{0, 3, {{"loss", 4}}}}, "5@4 4@3 5@4"}};
  for (auto [records, expected] : cases) {
    records.insert(records.begin(), Created{0});
    std::vector<std::string> scores;
    for (const Objective& objective :
         {Objective{"loss"}, Objective{"loss", false, true}, Objective{"loss", true, true}}) {
      const TrialRecord trial = history_of(records, objective)[0];
      scores.push_back(fmt::format("{}@{}", trial.score.value_or(-1), trial.score_epoch));
    }
    EXPECT_EQ(join(scores, " "), expected);
  }
}

TEST(History, AnEpochDoneAgainReplacesItsRowAndThoseAfterIt) {
  const History history =
      history_of({Created{0}, loss(0, 1, 5), Amended{0, 1, {{"a", 1}}}, loss(0, 2, 4),
                  Amended{0, 2, {{"a", 2}}}, loss(0, 3, 3), loss(0, 2, 6)});
  EXPECT_EQ(history[0].rows.size(), 2);
  EXPECT_EQ(history.trials().epochs_done(), 2);
  EXPECT_EQ(history[0].judged_epoch, 3);
  EXPECT_TRUE(history.scores().latest_metrics(history[0], 2) == (Metrics{{"loss", 6}, {"a", 1}}));
}

TEST(History, RanksNoTrialThatFailedOrHasNoFiniteScore) {
  Records records;
  TrialId trial = 0;
  for (const double value : {2.0, std::nan(""), 0.0, 1.0, -HUGE_VAL, 2.0, HUGE_VAL}) {
    records.insert(records.end(), {Created{trial}, loss(trial, 1, value)});
    ++trial;
  }
  records.insert(records.end(), {Ended{2, 0, TrialState::failed, "x"},
                                 Ended{3, 0, TrialState::stopped}, Created{7}});
  EXPECT_EQ(history_of(records).best(9), (std::vector{3, 0, 5}));
  EXPECT_EQ(history_of(records, {"loss", true}).best(2), (std::vector{0, 5}));
}

TEST(History, ALaunchPausesWhatRanAndCountsNoTimeBetweenLaunches) {
  History history = history_of({Created{0}, Started{0, 10}, Reported{0, 13, 1}, Launched{500}});
  EXPECT_EQ(history.trials().count(TrialState::paused), 1);
  EXPECT_EQ(history.trials().count(TrialState::running), 0);
  history.apply(Started{0, 600});
  history.apply(Ended{0, 602});
  EXPECT_EQ(history[0].seconds, 5);
  EXPECT_EQ(history.trials().count_ended(), 1);
}

TEST(History, ACopyIsASnapshot) {
  History history = history_of({Created{0}, loss(0, 1, 5)});
  const History snapshot = history;
  history.apply(loss(0, 2, 4));
  EXPECT_EQ(snapshot[0].score, 5);
  EXPECT_EQ(history[0].score, 4);
}

TEST(Journal, StoresWhyAJobLeftAsWords) {
  const std::string line = "left\t5\tname\tinterrupted\tsignal\tSIGUSR1";
  const Left left = std::get<Left>(decode<Record>(line));
  EXPECT_EQ(left.state, JobEnd::interrupted);
  EXPECT_EQ(left.reason, Interruption::signal);
  EXPECT_EQ(encode(Record(left)), line);
  EXPECT_THROW(decode<Record>("closed\t5\tgone\t\t"), Error);
}

}  // namespace
}  // namespace hpsweep
