#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "core/base/fields.hpp"
#include "core/base/random.hpp"
#include "core/base/text.hpp"
#include "slurm/mpi_choice.hpp"
#include "tests/slurm/cluster.hpp"

namespace hpsweep::slurm {
namespace {

using Facts = std::vector<RankFacts>;
using Slots = std::vector<std::vector<int>>;

std::string codes(const Facts& facts, const Request& request = {}) {
  std::vector<std::string> found;
  for (const Finding& finding : make_plan(facts, request).findings) found.push_back(finding.code);
  return join(found, " ");
}

// As device cgroups do under --gpus-per-task=1: each rank has one GPU, and it is number 0.
Facts isolated(Facts facts) {
  for (std::size_t i = 0; i < facts.size(); ++i) {
    facts[i].gpus.devices = {facts[i].gpus.devices[i]};
  }
  return facts;
}

TEST(Plan, GivesRanksWholeCoresNearTheirGpus) {
  Facts facts = Cluster{.ranks_per_node = 8, .gpus = 8}.facts();
  for (RankFacts& rank : facts) std::ranges::reverse(rank.gpus.devices);
  const Plan plan = make_plan(decode<Facts>(encode(facts)), {});
  EXPECT_TRUE(plan.findings.empty());
  EXPECT_EQ(ranges_text(plan.ranks[0].cpus), "16-19");
  EXPECT_EQ(ranges_text(plan.ranks[7].cpus), "12-15");
  EXPECT_EQ(plan.ranks[0].threads, 2);
  EXPECT_TRUE(plan.ranks[0].bind);
}

TEST(Plan, FitsTheLayoutsOfRealGpuNodes) {
  struct Layout {
    const char* machine;  // Linux numbers a core's second thread after all the first ones.
    std::vector<Place> gpus;
    const char *first_cpus, *last_cpus;
  };
  const std::vector<Layout> layouts{
      // Two sockets with four GPUs each.
      {"pack:2 numa:1 core:20 pu:2(indexes=2*40:1*2)",
       {{0, 0}, {0, 0}, {0, 0}, {0, 0}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
       "0-4,40-44",
       "35-39,75-79"},
      // One socket of four NUMA nodes, with the GPUs in the opposite order.
      {"pack:1 numa:4 core:16 pu:2(indexes=2*64:1*2)",
       {{0, 3}, {0, 2}, {0, 1}, {0, 0}},
       "48-63,112-127",
       "0-15,64-79"},
      // Two sockets of four NUMA nodes, of which every second has two GPUs.
      {"pack:2 numa:4 core:16 pu:2(indexes=2*128:1*2)",
       {{0, 3}, {0, 3}, {0, 1}, {0, 1}, {1, 7}, {1, 7}, {1, 5}, {1, 5}},
       "48-63,176-191",
       "96-111,224-239"},
      // Even CPUs on one socket, and odd ones on the other.
      {"pack:2 numa:1 core:4 pu:1(indexes=4*2:1*4)", {{0, 0}, {1, 1}}, "0,2,4,6", "1,3,5,7"}};
  for (const auto& [machine, gpus, first_cpus, last_cpus] : layouts) {
    const int count = static_cast<int>(gpus.size());
    Facts facts = Cluster{machine, 2, count, count}.facts();
    for (RankFacts& rank : facts) {
      for (int gpu = 0; gpu < count; ++gpu) rank.gpus.devices[gpu].place = gpus[gpu];
    }
    const Plan plan = make_plan(decode<Facts>(encode(facts)), {count});
    EXPECT_EQ(codes(facts, {count}), "") << machine;
    EXPECT_EQ(ranges_text(plan.ranks.front().cpus), first_cpus);
    EXPECT_EQ(ranges_text(plan.ranks.back().cpus), last_cpus);
  }
}

TEST(CpuSet, UnpacksToTheCpusThatWerePacked) {
  const Topology topology = synthetic("pack:2 numa:2 core:6 pu:2(indexes=2*24:1*2)");
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<Cpu> cpus = topology.cpus;
    random.shuffle(cpus);
    cpus.resize(random.below(cpus.size() + 1));
    const CpuSet packed(cpus);
    std::ranges::sort(cpus);
    ASSERT_TRUE(decode<CpuSet>(encode(packed)).unpack() == cpus) << "round " << round;
  }
}

// As on an --exclusive node, or beside other steps.
TEST(Plan, LetsAStepTakePartOfItsJobUnlessItsTasksHaveFewerCpus) {
  const Environment step{
      {"SLURM_JOB_CPUS_PER_NODE", "32"}, {"SLURM_CPUS_ON_NODE", "4"}, {"SLURM_CPUS_PER_TASK", "1"}};
  Facts facts = Cluster{.gpus = 0, .cpus_each = 1, .extra = step}.facts();
  facts[0].job_cpus_per_task = 1;
  EXPECT_EQ(codes(facts), "");
  facts[0].job_cpus_per_task = 8;
  EXPECT_EQ(codes(facts), "idle-cpus");
}

TEST(Plan, TakesOnlyTheGpusThatSlurmGrantsOrLists) {
  Facts facts = Cluster{.extra = {{"SLURM_GPUS_ON_NODE", "0"}}}.facts();
  EXPECT_EQ(make_plan(facts, {}).gpus_per_rank, 0);
  EXPECT_EQ(codes(facts), "idle-gpus");  // The job has the whole node, so they are no one else's.
  EXPECT_EQ(codes(facts, {1, 0}), "");
  EXPECT_EQ(make_plan(facts, {1, 1}).gpus_per_rank, 1);
  for (RankFacts& rank : facts) rank.machine_cpus *= 2;
  EXPECT_EQ(codes(facts), "");
  facts[0].environment["CUDA_VISIBLE_DEVICES"] = "0,1,2,3";  // As for a shard.
  EXPECT_EQ(make_plan(facts, {}).gpus_per_rank, 1);
}

TEST(Allocation, KnowsEachLaunchersRankAndSize) {
  const std::vector<Environment> launches{
      {{"MPI_LOCALNRANKS", "2"},
       {"PMI_RANK", "1"},
       {"PMI_SIZE", "4"},
       {"SLURM_STEP_NUM_TASKS", "2"}},
      {{"FLUX_TASK_RANK", "1"}, {"FLUX_JOB_SIZE", "4"}, {"SLURM_STEP_NUM_TASKS", "2"}},
      {{"PALS_RANKID", "1"}, {"PMI_SIZE", "4"}},
      {{"PMI_RANK", "1"}, {"PMI_SIZE", "4"}}};
  for (const Environment& launch : launches) {
    EXPECT_FALSE(prints_for_job(launch));
    EXPECT_FALSE(check_world_size(launch, {.has_pmi2 = true}, "", 4));
    EXPECT_TRUE(check_world_size(launch, {.has_pmi2 = true}, "", 1));
  }
}

TEST(Plan, RaisesNoAlarmOnAWorkstationOrARoundedUpNode) {
  Facts facts = Cluster{.ranks_per_node = 2, .cpus_each = 2}.facts();
  for (RankFacts& rank : facts) rank.environment = {{"OMPI_COMM_WORLD_SIZE", "2"}};
  EXPECT_EQ(codes(facts), "");
  facts[0].environment.clear();
  EXPECT_EQ(codes({facts[0]}), "");
  const Environment asked{{"SLURM_CPUS_PER_TASK", "4"}, {"OMP_NUM_THREADS", "4"}};
  EXPECT_EQ(codes(Cluster{.gpus = 0, .cpus_each = 4, .extra = asked}.facts()), "");
}

TEST(Plan, FindsTooFewOrUnusedCpus) {
  const Cluster crowded{.machine = "core:2 pu:1", .nodes = 128, .gpus = 0};
  EXPECT_EQ(codes(crowded.facts()), "cpu-overlap");  // Once, for 512 ranks.
  const Plan ignored = make_plan(crowded.facts(), {.ignore = {"cpu-overlap"}});
  EXPECT_TRUE(ignored.findings.empty());
  EXPECT_FALSE(ignored.ranks[0].bind);
  EXPECT_EQ(std::ranges::count(placement_table(ignored), '\n'), 22);

  Cluster narrow{.gpus = 0, .cpus_each = 2, .extra = {{"SLURM_CPUS_PER_TASK", "8"}}};
  EXPECT_EQ(codes(narrow.facts()), "idle-cpus");
  narrow.extra = {{"OMPI_COMM_WORLD_SIZE", "4"}};
  EXPECT_EQ(codes(narrow.facts()), "idle-cpus");
  narrow.extra = {{"OMP_NUM_THREADS", "3"}};
  EXPECT_EQ(codes(narrow.facts()), "threads");
}

TEST(Plan, KeepsThreadsWithinTheQuotaAndTheUsersNumber) {
  Facts facts = Cluster{.ranks_per_node = 2, .gpus = 0}.facts();
  for (RankFacts& rank : facts) rank.cpu_quota = 6;
  facts[1].environment["OMP_NUM_THREADS"] = "2";
  const Plan plan = make_plan(facts, {});
  EXPECT_EQ(plan.ranks[0].threads, 3);
  EXPECT_EQ(plan.ranks[1].threads, 2);
}

TEST(Plan, BindsInsideTheGrantOrRefuses) {
  Cluster loose{.ranks_per_node = 1, .gpus = 0, .extra = {{"SLURM_CPUS_ON_NODE", "4"}}};
  EXPECT_EQ(codes(loose.facts()), "cpu-outside");
  loose.extra.insert({{"SLURM_CPU_BIND_TYPE", "mask_cpu:"}, {"SLURM_CPU_BIND_LIST", "0xF0"}});
  EXPECT_EQ(codes(loose.facts()), "");
  EXPECT_EQ(ranges_text(make_plan(loose.facts(), {}).ranks[0].cpus), "4-7");
  EXPECT_EQ(codes(loose.facts(), {.bind = false}), "cpu-outside");
}

TEST(Plan, FindsMissingSharedIdleAndFarGpus) {
  Facts driverless = Cluster{}.facts();
  driverless[3].gpus = {};
  EXPECT_EQ(codes(driverless), "gpu-missing");
  EXPECT_EQ(make_plan(driverless, {.ignore = {"gpu-missing"}}).gpus_per_rank, 0);
  EXPECT_EQ(codes(Cluster{.gpus = 2}.facts()), "gpu-shared");
  EXPECT_EQ(codes(Cluster{.gpus = 2}.facts(), {2, 0.5}), "");
  EXPECT_EQ(codes(Cluster{.gpus = 2}.facts(), {4, 0.5}), "gpu-shared");
  EXPECT_EQ(codes(Cluster{.gpus = 8}.facts()), "idle-gpus");
  EXPECT_EQ(codes(Cluster{.gpus = 8}.facts(), {1, 2}), "");
  EXPECT_EQ(codes(Cluster{.cpus_each = 4}.facts()), "numa");
  EXPECT_EQ(codes(Cluster{.cpus_each = 8}.facts()), "");
}

TEST(Plan, TellsRenumberedGpusApartAndExpectsNoPeerAccessUnderMig) {
  Facts facts = isolated(Cluster{}.facts());
  EXPECT_EQ(codes(facts), "");
  EXPECT_EQ(codes(facts, {2}), "gpu-isolated");
  for (RankFacts& rank : facts) rank.gpus.devices[0].uuid.replace(0, 3, "MIG");
  EXPECT_EQ(codes(facts, {2}), "");
}

TEST(Plan, FindsAWrongNumberOfRanks) {
  const Facts facts = Cluster{.nodes = 2, .gpus = 0}.facts();
  EXPECT_EQ(codes(facts, {.ranks_per_trial = 9, .ignore = {"too-few-ranks"}}), "too-few-ranks");
  EXPECT_EQ(codes(facts, {3}), "idle-ranks");
  EXPECT_EQ(codes(facts, {.most_trials = 2}), "idle-ranks");
  EXPECT_TRUE(prints_for_job(facts[0].environment));
  EXPECT_FALSE(prints_for_job(facts[1].environment));

  RankFacts without_srun = facts[0];
  without_srun.environment.erase("SLURM_STEP_NUM_TASKS");
  without_srun.environment["SLURM_NTASKS"] = "8";
  EXPECT_EQ(codes({without_srun}), "idle-nodes idle-ranks");
}

TEST(Plan, SplitsSlotsEvenlyOverUnlikeNodes) {
  EXPECT_EQ(make_plan(Cluster{.nodes = 3}.facts(), {6}).slots,
            (Slots{{0, 1, 4, 5, 8, 9}, {2, 3, 6, 7, 10, 11}}));
  Facts facts = Cluster{.nodes = 2, .gpus = 0, .extra = {{"SLURM_HET_SIZE", "2"}}}.facts();
  facts[3] = facts[4];
  EXPECT_EQ(make_plan(facts, {2}).slots, (Slots{{0, 1}, {2, 7}, {3, 4}, {5, 6}}));
  EXPECT_EQ(codes(facts, {2}), "");
}

TEST(Plan, KeepsSmallTrialsOnNeighbouringGpusAndGivesLargeOnesWholeNodes) {
  const Plan plan =
      make_plan(Cluster{.nodes = 2}.facts(), {.ranks_per_trial = 8, .smaller_sizes = {2, 3}});
  EXPECT_TRUE(plan.findings.empty());
  EXPECT_EQ(plan.slots, (Slots{{0, 1},
                               {2, 3},
                               {4, 5},
                               {6, 7},
                               {0, 1, 2},
                               {4, 5, 6},
                               {1, 2, 3},
                               {5, 6, 7},
                               {0, 1, 2, 3, 4, 5, 6, 7}}));
  for (const RankPlan& rank : plan.ranks) EXPECT_EQ(rank.gpus, std::vector{rank.rank % 4});
}

TEST(Plan, WarnsOfATrialWithUnequalNodes) {
  Facts facts = Cluster{.nodes = 2, .ranks_per_node = 2, .gpus = 0}.facts();
  facts.pop_back();
  for (RankFacts& rank : facts) rank.environment["SLURM_STEP_NUM_TASKS"] = "3";
  EXPECT_EQ(codes(facts, {3}), "uneven-nodes");
}

TEST(Plan, NamesTheSizesThatAJobCannotHold) {
  EXPECT_EQ(codes(Cluster{}.facts(), {.ranks_per_trial = 8, .smaller_sizes = {1}}), "other-ranks");
  EXPECT_EQ(codes(Cluster{}.facts(), {.ranks_per_trial = 16, .smaller_sizes = {8}}).substr(0, 13),
            "too-few-ranks");
}

TEST(Plan, NeverSharesACpuOrPutsATrialTwiceOnAGpu) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random.below(most)); };
    const int gpus = up_to(8);
    const Cluster cluster{.nodes = up_to(4), .ranks_per_node = up_to(4 * gpus), .gpus = gpus};
    const Plan plan =
        make_plan(cluster.facts(), {up_to(std::min(gpus, cluster.ranks_per_node)), 0.25});
    ASSERT_FALSE(has_error(plan.findings)) << "seed " << seed;
    std::set<std::pair<std::string, int>> cpus, trial_gpus;
    for (const RankPlan& rank : plan.ranks) {
      if (rank.slots.empty()) continue;
      ASSERT_TRUE(trial_gpus.emplace(rank.gpu_uuids.at(0), rank.slots[0]).second)
          << "seed " << seed;
      for (const int cpu : rank.cpus) ASSERT_TRUE(cpus.emplace(rank.node, cpu).second) << seed;
    }
  }
}

}  // namespace
}  // namespace hpsweep::slurm
