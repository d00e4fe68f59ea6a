#include "sweep/policy/schedule/asha.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/base/files.hpp"
#include "core/base/text.hpp"
#include "sweep/study/study.hpp"
#include "tests/sweep/configs.hpp"
#include "tests/sweep/inline_search.hpp"

namespace hpsweep {
namespace {

using Curves = std::vector<std::vector<double>>;

// Runs the trials one after another. A curve's last value holds from there on.
std::string epochs_run(const Curves& curves, int epochs, const Overrides& overrides = {}) {
  InlineSearchStudy study(config_of(fmt::format("epochs = {}\n[params]\nx.int = [1, {}]\n"
                                                "[scheduler]\nalgorithm = 'asha'",
                                                epochs, curves.size()),
                                    overrides));
  std::vector<std::string> run;
  while (const auto work = study.next(0, 0)) {
    const std::vector<double>& curve = curves[work->trial];
    EpochReport report;
    do {
      report.metrics = {{"loss", curve[std::min<std::size_t>(report.epoch, curve.size() - 1)]}};
      report.last = ++report.epoch == epochs;
    } while (study.report(work->trial, report, false, 0).verdict == Verdict::proceed);
    study.returned(work->trial, 0);
    run.push_back(std::to_string(report.epoch));
  }
  return join(run, ",");
}

TEST(Asha, StopsTrialsWhereRayTuneDoes) {
  const Curves losses{{40}, {60}, {50}, {45}, {20}, {44}};
  EXPECT_EQ(epochs_run(losses, 8, {"scheduler.reduction=2"}), "8,1,2,4,8,2");
  EXPECT_EQ(epochs_run(losses, 16), "16,1,1,4,16,1");
}

TEST(Asha, MaximisesByNegating) {
  EXPECT_EQ(epochs_run({{-40}, {-60}, {-50}, {-45}, {-20}, {-44}}, 16, {"sweep.mode=max"}),
            "16,1,1,4,16,1");
}

TEST(Asha, LetsTiesAndTheGracePeriodPass) {
  EXPECT_EQ(epochs_run({{0.1}, {0.1}, {0.1}, {0.1}}, 8, {"scheduler.reduction=3"}), "8,8,8,8");
  EXPECT_EQ(epochs_run({{1}, {2}, {9, 9, 1, 9}}, 16, {"scheduler.grace=3"}), "16,3,12");
}

TEST(Asha, StopsALossThatIsNotFiniteWithoutRecordingIt) {
  for (const double bad : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
    EXPECT_EQ(epochs_run({{bad}, {5}, {6}, {4, bad}}, 8), "1,8,1,4") << bad;
    EXPECT_EQ(epochs_run({{bad}, {5}, {4}, {6, bad}}, 8, {"sweep.mode=max"}), "1,8,1,4") << bad;
  }
}

TEST(Asha, HasARungAtEveryPowerOfTheReduction) {
  const auto rungs = [](double reduction, int epochs) {
    Asha asha(Rungs(1, reduction, epochs));
    std::vector<int> found;
    for (int epoch = 1; epoch <= epochs; ++epoch) {
      asha.observe(0, {epoch, 1});
      if (asha.judge(1, {epoch, 2}) == Verdict::stop) found.push_back(epoch);
      asha.observe(1, {epoch, 2});
    }
    return ranges_text(found);
  };
  EXPECT_EQ(rungs(3, 729), "1,3,9,27,81,243");
  EXPECT_EQ(rungs(10, 1001), "1,10,100,1000");
  EXPECT_EQ(rungs(2.5, 20), "1,3,7,16");
  EXPECT_EQ(rungs(std::nextafter(1.0, 2.0), 200), "1-199");
  EXPECT_EQ(rungs(1e308, 9), "1");
}

TEST(Asha, NeverGoesBackToASkippedRung) {
  Asha asha(Rungs(1, 2, 16));
  for (const int epoch : {1, 2, 4}) asha.observe(0, {epoch, 1});
  EXPECT_EQ(asha.judge(1, {5, 2}), Verdict::stop);
  asha.observe(1, {5, 1});
  EXPECT_EQ(asha.judge(1, {6, 2}), Verdict::proceed);
  EXPECT_EQ(asha.judge(1, {7, 2}), Verdict::proceed);
}

TEST(Asha, GivesRealLearningCurvesTheEpochsThatRayTuneDoes) {
  const auto folder = environment_variable("HPSWEEP_LCBENCH");
  if (!folder) GTEST_SKIP() << "set HPSWEEP_LCBENCH to the folder of lcbench.csv";
  const std::string table = read_file(*folder + "/lcbench.csv", 1 << 24).value();
  const std::string expected = read_file(*folder + "/lcbench-asha.json").value();
  const auto lines = split(table, '\n');
  Curves curves(200);
  for (std::size_t curve = 0; curve < curves.size(); ++curve) {
    const auto cells = split(trim(lines.at(curve + 1)), ',');
    for (std::size_t cell = 2; cell < cells.size(); ++cell) {
      curves[curve].push_back(parse_number<double>(cells[cell]).value());
    }
  }
  EXPECT_EQ("[" + epochs_run(curves, 50) + "]", trim(expected));
}

TEST(RunningQuantile, AgreesWithSorting) {
  Random random(1);
  for (const double fraction : {0.01, 0.25, 1 / 3.0, 0.5, 0.99}) {
    RunningQuantile quantile(fraction);
    std::vector<double> values;
    while (values.size() < 200) {
      quantile.add(values.emplace_back(random.below(50)));
      std::ranges::sort(values);
      const double position = static_cast<double>(values.size() - 1) * fraction;
      const double low = values[std::floor(position)], high = values[std::ceil(position)];
      ASSERT_NEAR(*quantile.value(), low + (high - low) * std::fmod(position, 1), 1e-12);
    }
  }
}

}  // namespace
}  // namespace hpsweep
