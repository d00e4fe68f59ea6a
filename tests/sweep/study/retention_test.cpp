// Which weights a study keeps, with several metrics, constraints, promotion and PBT.
#include <gmock/gmock.h>

#include "sweep/history/repeats.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/inline_search.hpp"

namespace hpsweep {
namespace retention_test {

using testing::ElementsAre;

const Overrides two_metrics{"sweep.metric=['loss', 'size']", "sweep.mode=['min', 'min']"};

std::vector<TrialId> with_weights(const History& history) {
  std::vector<TrialId> trials;
  for (TrialId trial = 0; trial < history.size(); ++trial) {
    if (!history[trial].checkpoints.empty()) trials.push_back(trial);
  }
  return trials;
}

// One epoch for each pair of loss and size. A late size comes from the code after the loop.
History trained(const std::string& keys, const std::vector<std::pair<double, double>>& results,
                bool late = false, const Overrides& overrides = two_metrics) {
  InlineSearchStudy study(config_of(keys + "\n[params]\nx.int = [0, 99]", overrides));
  study.launch({});
  for (const auto& [loss, size] : results) {
    const TrialId trial = study.next(0, 0).value().trial;
    Metrics metrics{{"loss", loss}};
    if (!late) metrics.emplace_back("size", size);
    if (study.report(trial, {1, 1, metrics, true, true}, false, 0).checkpoint.now)
      study.saved(trial, {1, std::to_string(trial)}, 0);
    if (late) study.amend(trial, 1, {{"size", size}});
    study.returned(trial, 0);
  }
  return study.history();
}

TEST(Retention, KeepsTheWholeFrontUnlessToldHowMany) {
  for (int seed = 0; seed < 20; ++seed) {
    Random random(seed);
    std::vector<std::pair<double, double>> results(40);
    for (auto& [loss, size] : results) {
      loss = random.uniform();
      size = 1 - loss + 0.3 * random.uniform();
    }
    const History whole = trained("", results, seed % 2 == 0);
    std::vector<TrialId> front = whole.pareto_front();
    const std::vector ends{front.front(), front.back()};
    std::ranges::sort(front);
    ASSERT_GT(front.size(), 3U);
    EXPECT_EQ(with_weights(whole), front) << seed;
    EXPECT_THAT(with_weights(trained("[checkpoint]\nkeep = 1", results)), ElementsAre(ends[0]))
        << seed;
    const auto three = with_weights(trained("[checkpoint]\nkeep = 3", results, seed % 2 == 0));
    EXPECT_THAT(three, testing::AllOf(testing::SizeIs(3), testing::IsSupersetOf(ends))) << seed;
  }
}

TEST(Retention, FillsItsPlacesFromBehindASmallFront) {
  EXPECT_THAT(with_weights(trained("", {{5, 5}, {4, 4}, {1, 1}, {9, 9}, {3, 3}, {2, 2}})),
              ElementsAre(2, 4, 5));
}

TEST(Retention, PrefersAFeasibleTrialEvenIfItsConstraintIsMeasuredLate) {
  for (const bool late : {false, true}) {
    const History history = trained("constraints.size = '<= 5'\n[checkpoint]\nkeep = 1",
                                    {{3, 1}, {1, 9}, {2, 5}, {0, NAN}}, late, {});
    EXPECT_THAT(with_weights(history), ElementsAre(2));
    EXPECT_EQ(winner(history, 1).value().trial, 2);
  }
}

TEST(Retention, PromotionFreesTheCheckpointsOfTrialsThatCannotGoOn) {
  InlineSearchStudy study(
      config_of("epochs = 4\n[params]\nx.int = [0, 39]\n[scheduler]\nalgorithm = 'asha'\npromote = "
                "true\n[checkpoint]\nkeep = 1"));
  study.launch({});
  std::size_t most = 0;
  while (const auto work = study.next(0, 0)) {
    most = std::max(most, with_weights(study.history()).size());
    const int epoch = work->resume_from ? 4 : 1;
    if (study.report(work->trial, {epoch, 1, {{"loss", work->trial}}, epoch == 4, true}, false, 0)
            .checkpoint.now)
      study.saved(work->trial, {epoch, fmt::format("{}@{}", work->trial, epoch)}, 0);
    epoch == 4 ? study.returned(work->trial, 0) : study.paused(work->trial, 0);
  }
  EXPECT_EQ(study.history().trials().count(TrialState::completed), 10);
  EXPECT_LE(most, 10U);
}

}  // namespace retention_test
}  // namespace hpsweep
