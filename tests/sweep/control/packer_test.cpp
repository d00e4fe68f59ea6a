#include <gtest/gtest.h>

#include <map>

#include "sweep/control/coordinator.hpp"
#include "tests/slurm/cluster.hpp"
#include "tests/sweep/configs.hpp"

namespace hpsweep {
namespace {

// A sweep on nodes of 8 ranks, with the real placement and coordinator. A trial takes 5 to 15
// minutes.
class Packing {
 public:
  Packing(int nodes, const std::string& sizes, int trials, const std::string& algorithm,
          int seed = 0)
      : study_(
            config_of(fmt::format("trials = {}\nseed = {}\n[params]\nsize = {}\nx.uniform = [0, 1]",
                                  trials, seed, sizes),
                      {"trial.ranks={expr='size'}", "trial.stall_timeout=0",
                       "search.algorithm=" + algorithm})),
        ranks_(8 * nodes) {
    std::vector<int> smaller = study_.config().trial.sizing.sizes;
    const int most = smaller.back();
    smaller.pop_back();
    const slurm::Cluster cluster{
        .machine = "pack:1 numa:1 core:8 pu:1", .nodes = nodes, .ranks_per_node = 8, .gpus = 0};
    Offer offer{
        .slots =
            make_plan(cluster.facts(), {.ranks_per_trial = most, .smaller_sizes = smaller}).slots};
    offer.job = {.name = "only", .slots = static_cast<int>(offer.slots.size())};
    for (int rank = 0; rank < ranks_; ++rank) offer.ranks.push_back({rank, "n1"});
    handle(event::Launch{.offer = offer});
    handle(event::Tick{});
    while (!ends_.empty()) end_next_run();
    EXPECT_EQ(study_.history().trials().count(TrialState::completed), trials);
  }

  [[nodiscard]] double busy_until_last_start() const {
    const double last = runs_.back().start;
    double busy = 0;
    for (const Timed& run : runs_) busy += run.ranks * (std::min(run.end, last) - run.start);
    return busy / ranks_ / last;
  }
  // The most trials that were created after one, and started before it.
  [[nodiscard]] int most_overtakings() const {
    int most = 0;
    for (int place = 0; place < std::ssize(runs_); ++place)
      most = std::max(most, place - runs_[place].trial);
    return most;
  }

 private:
  struct Timed {
    TrialId trial = 0;
    int ranks = 0;
    double start = 0, end = 0;
  };

  void handle(const Event& event) {
    const Effects effects = coordinator_.handle(event, {now_, now_});
    for (const auto& [rank, message] : effects.to_workers) {
      const auto* start = std::get_if<StartRun>(&message);
      if (start == nullptr) continue;
      const Assignment& given = start->assignment;
      runs_.push_back(
          {given.trial, given.ranks, now_, now_ + 300 + 600 * Random(given.seed).uniform()});
      ends_.emplace(runs_.back().end, std::pair(rank, start->run_id));
    }
    if (effects.search) handle(event::Message{0, serve(*searcher_, *effects.search)});
  }
  void end_next_run() {
    const auto next = ends_.extract(ends_.begin());
    const auto [rank, run] = next.mapped();
    now_ = next.key();
    handle(event::Message{rank, Report{run, {1, 1, {{"loss", Random(run).uniform()}}}}});
    handle(event::Message{rank, RunEnded{run, Outcome::returned, "", true}});
    handle(event::Message{rank, SlotReleased{run}});
  }

  Study study_;
  int ranks_;
  Coordinator coordinator_{study_};
  std::unique_ptr<Searcher> searcher_ = study_.config().make_searcher();
  double now_ = 0;
  std::vector<Timed> runs_;
  std::multimap<double, std::pair<int, RunId>> ends_;
};

const std::string powers = "{ choice = [1, 2, 4, 8] }";

double mean_busy(const std::string& sizes, int trials, const std::string& algorithm) {
  constexpr int seeds = 8;
  double sum = 0;
  for (int seed = 0; seed < seeds; ++seed)
    sum += Packing(2, sizes, trials, algorithm, seed).busy_until_last_start();
  testing::Test::RecordProperty(fmt::format("{}_{}", algorithm, trials),
                                fmt::format("{:.3f}", sum / seeds));
  return sum / seeds;
}

TEST(Packer, KeepsSixteenRanksBusy) {
  EXPECT_GT(mean_busy(powers, 400, "random"), 0.99);
  EXPECT_GT(mean_busy(powers, 100, "tpe"), 0.94);
  EXPECT_GT(mean_busy("{ int = [1, 8] }", 100, "random"), 0.92);
  EXPECT_GT(mean_busy("{ int = [1, 8] }", 400, "sobol"), 0.95);
}

TEST(Packer, ALargeTrialDoesNotStarveAmongManySmallOnes) {
  const std::string rare = "{ choice = [1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 16] }";
  EXPECT_LT(Packing(2, rare, 300, "cmaes").most_overtakings(), 2 * 16);
}

TEST(Packer, KeepsTenThousandRanksBusy) {
  EXPECT_GT(Packing(1250, powers, 12'000, "random").busy_until_last_start(), 0.99);
  EXPECT_GT(Packing(1250, powers, 12'000, "cmaes").busy_until_last_start(), 0.95);
}

}  // namespace
}  // namespace hpsweep
