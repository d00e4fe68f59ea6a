#include "sweep/control/gpu_watch.hpp"

#include <gmock/gmock.h>

namespace hpsweep {
namespace {

struct WatchedGpu {
  explicit WatchedGpu(double share = 1, std::vector<std::string> ignored = {}) {
    config.trial.sizing.gpus_per_rank = share;
    config.trials = 100;
    config.ignored_findings = std::move(ignored);
    history.apply(Launched{});
    history.apply(Created{});
    history.apply(Started{});
    watch.emplace(config, history);
  }

  // Returns the remedies of the findings that came meanwhile.
  std::string train(int seconds, double percent, double memory_mb, bool then_end = false) {
    std::string remedies;
    for (int i = 1; i <= seconds; ++i) {
      watch->take(0, "rank 0",
                  {1, 0, {1, percent / 100, memory_mb}, 16'000, *config.trial.sizing.gpus_per_rank},
                  ++now);
      for (const GpuUsed& record : watch->take_records(now, then_end && i == seconds)) {
        history.apply(record);
        ++records;
      }
      for (const Found& found : watch->take_findings(then_end && i == seconds))
        remedies += found.remedy;
    }
    return remedies;
  }

  Config config;
  History history{{}};
  std::optional<GpuWatch> watch;
  double now = 0;
  int records = 0;
};

TEST(GpuWatch, WarnsOnceAfterAnIdleMinuteWithAShareThatFits) {
  WatchedGpu gpu;
  EXPECT_EQ(gpu.train(59, 5, 4000), "");
  EXPECT_THAT(gpu.train(1, 5, 100), testing::HasSubstr("gpus_per_rank = 0.333 and start 3 ranks"));
  EXPECT_EQ(gpu.train(200, 5, 100, true), "");
}

TEST(GpuWatch, NamesNoSmallerShareThanFitsOrIsNeeded) {
  EXPECT_THAT(WatchedGpu().train(60, 5, 9000), testing::StartsWith("replay the steps"));
  EXPECT_THAT(WatchedGpu(0.5).train(60, 25, 100), testing::HasSubstr("= 0.125 and start 8 ranks"));
}

TEST(GpuWatch, IsSilentAboutABusyGpuAnIdleEndAndWhatIsIgnored) {
  WatchedGpu gpu;
  EXPECT_EQ(gpu.train(120, 90, 100), "");
  EXPECT_EQ(gpu.train(20, 0, 100, true), "");
  EXPECT_EQ(WatchedGpu().train(5, 0, 100, true), "");
  EXPECT_EQ(WatchedGpu(0.5, {"gpu-underused", "gpu-over-share"}).train(60, 0, 9000), "");
}

TEST(GpuWatch, RecordsTheMeanAndThePeakInFewRecords) {
  WatchedGpu gpu;
  gpu.train(100, 100, 3000);
  gpu.train(300, 60, 1000, true);
  EXPECT_NEAR(gpu.history[0].gpu.percent().value(), 70, 1e-9);
  EXPECT_EQ(gpu.history[0].gpu.memory_mb, 3000);
  EXPECT_LE(gpu.records, 15);
}

}  // namespace
}  // namespace hpsweep
