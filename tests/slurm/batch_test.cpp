#include "slurm/batch.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace hpsweep::slurm {
namespace {

using testing::HasSubstr;
using testing::Not;

Value text(const char* words) { return {std::string(words)}; }
Value number(std::int64_t value) { return {value}; }

TEST(Batch, AsksForATaskForEachShareAndFindsWhatDoesNotFit) {
  BatchJob job{.options = {{"nodes", number(2)}, {"gres", text("gpu:a100:2")}},
               .request = {1, 0.25}};
  EXPECT_EQ(requested_ranks(job), 16);
  EXPECT_TRUE(check_request(job).empty());
  job.request = {8, 0.25};
  EXPECT_EQ(check_request(job).at(0).code, "gpu-shared");
  job.request = {8};
  EXPECT_EQ(check_request(job).at(0).code, "too-few-ranks");
  job.request = {1, 4};
  EXPECT_EQ(check_request(job).at(0).code, "gpu-missing");
  EXPECT_TRUE(option_problem("comment", text("a\nb")));
  EXPECT_TRUE(option_problem("time", text("soon")));
  EXPECT_TRUE(option_problem("nodes", number(0)));
}

// A [slurm] table from "nodes=2 overcommit".
Value::Table options_in(std::string_view words) {
  Value::Table options;
  for (const std::string_view word : split(words, ' ')) {
    const auto parts = split(word, '=');
    options.push_back(
        {std::string(parts[0]), parts.size() == 1 ? Value{true} : Value{std::string(parts[1])}});
  }
  return options;
}

TEST(Batch, ShrinksToItsTrialsAndKeepsTheKindOfGpu) {
  struct Case {
    const char* options;
    Request request;
    std::int64_t trials;
    int ranks;
    const char* line;
  };
  const std::vector<Case> cases{
      {"nodes=4 gpus_per_node=a100:4", {1}, 1, 1, "--gpus-per-node=a100:1\n"},
      {"nodes=4 gres=gpu:a100:4", {2}, 3, 6, "--nodes=2\n"},
      {"nodes=4 gpus_per_node=4", {8}, 1, 8, "--gpus-per-node=4\n"},
      {"gpus_per_node=4", {1, 0.25}, 6, 6, "--gpus-per-node=2\n"},
      {"gpus_per_node=4", {2, 0.25}, 1, 2, "--gpus-per-node=2\n"},
      {"gpus=8", {1, 2}, 1, 1, "--gpus=2\n"},
      {"ntasks=16 array=0-9", {1}, 3, 3, "--ntasks=3\n"},
      {"nodes=4 gpus_per_node=4 exclusive", {4}, 1, 4, "--nodes=1\n"},
      {"gpus_per_node=4", {1}, 15, 4, "--gpus-per-node=4\n"}};
  for (const Case& it : cases) {
    BatchJob job{.options = options_in(it.options), .request = it.request};
    job.request.most_trials = it.trials;
    shrink_to_trials(job);
    EXPECT_EQ(requested_ranks(job), it.ranks) << it.options;
    EXPECT_THAT(batch_script(job), HasSubstr(it.line));
    EXPECT_THAT(batch_script(job), Not(HasSubstr("#SBATCH --array")));
    EXPECT_TRUE(check_request(job).empty()) << it.options;
  }
}

TEST(Batch, WarnsOfWhatWouldIdleAndOfNothingElse) {
  struct Case {
    const char* options;
    Request request;
    std::string_view findings;
  };
  const std::vector<Case> cases{
      {"nodes=4 gpus_per_node=2 cpus_per_task=8", {8}, ""},
      {"gpus_per_node=a100:4", {1, 0.25}, ""},
      {"gpus=8", {2, 2}, ""},
      {"nodes=2-4 gres=gpu:4", {4}, ""},
      {"nodes=2 gpus_per_task=1", {2}, ""},
      {"ntasks=4 gpus_per_task=1", {1}, ""},
      {"ntasks=4 gpus_per_task=1 gpu_bind=none", {2}, ""},
      {"ntasks=4 gpus_per_task=1", {2}, ""},
      {"ntasks=4 gpus_per_task=1 gpu_bind=closest", {2}, "warning gpu-isolated"},
      {"gres=shard:4", {1, 0.25}, "warning idle-gpus"},
      {"nodes=4 ntasks=2", {}, "warning idle-nodes"},
      {"nodes=4 ntasks=2", {.ignore = {"idle-nodes"}}, ""},
      {"ntasks=5", {2}, "warning idle-ranks"},
      {"ntasks=8", {.most_trials = 3}, "warning idle-ranks"},
      {"gpus_per_node=4", {1, 0}, "warning idle-gpus"},
      {"gpus_per_node=4 ntasks_per_node=2", {}, "warning idle-gpus"},
      {"gpus_per_node=4", {3}, "warning idle-ranks, warning idle-gpus"},
      {"gpus_per_node=2 ntasks_per_node=4", {}, "error gpu-shared"},
      {"ntasks=2", {1, 1}, "error gpu-missing"},
      {"ntasks=1 gres=shard:1", {1, 1}, ""},
      {"ntasks=1 gres=mps:50", {1, 1}, ""},
      {"ntasks=2 tres_per_task=gres/gpu:1", {1, 1}, ""},
      {"ntasks=2 partition=gpu", {1, 1}, "warning gpu-missing"},
      {"ntasks=4 overcommit", {}, "error cpu-overlap"},
      {"gpus_per_node=1 cpus_per_gpu=2", {1, 0.25}, "error cpu-overlap"}};
  for (const auto& [options, request, expected] : cases) {
    std::vector<std::string> found;
    for (const Finding& finding :
         check_request({.options = options_in(options), .request = request})) {
      found.push_back(fmt::format("{} {}", severity_name(finding.severity), finding.code));
      EXPECT_NE(finding.message.find_first_of("0123456789"), std::string::npos) << finding.message;
      EXPECT_NE(finding.remedy.find("slurm"), std::string::npos) << finding.remedy;
    }
    EXPECT_EQ(join(found), expected) << options;
  }
}

std::string script_for(std::string_view options, const char* default_mpi = "pmix") {
  return batch_script({.options = options_in(options), .default_mpi = default_mpi});
}

TEST(Batch, NamesAnMpiOnlyIfTheBuildOrTheConfigDoes) {
  EXPECT_THAT(script_for("nodes=1"), HasSubstr("srun --mpi=pmix "));
  EXPECT_THAT(script_for("nodes=1", ""), Not(HasSubstr("--mpi")));
  EXPECT_THAT(script_for("mpi=pmix", ""), HasSubstr("srun --mpi=pmix "));
  EXPECT_THAT(batch_script({.options = {{"mpi", {false}}}, .default_mpi = "pmix"}),
              Not(HasSubstr("--mpi")));
  EXPECT_TRUE(option_problem("mpi", {true}));
}

TEST(Batch, FallsBackToMpirunAndAsksAgainAfterItsSetup) {
  EXPECT_THAT(batch_script({.needs_mpirun = true}), HasSubstr(" mpirun --bind-to"));
  EXPECT_THAT(batch_script({.options = options_in("mpi=pmi2"), .needs_mpirun = true}),
              HasSubstr("srun --mpi=pmi2 "));
  EXPECT_THAT(script_for("setup=load"), HasSubstr("--version | grep"));
}

TEST(Batch, WarnsOfAJobThatItsMpiCannotStart) {
  const auto findings = [](std::string_view options, const BatchJob::Mpi& mpi) {
    return check_request({.options = options_in(options), .mpi = mpi}).size();
  };
  const BatchJob::Mpi mpich{.kind = MpiKind{.has_pmi2 = true}};
  EXPECT_EQ(findings("ntasks=2", mpich) + findings("ntasks=1", {}), 0);
  EXPECT_EQ(findings("ntasks=2 setup=load", {}), 0);
  EXPECT_EQ(findings("ntasks=2", {}), 1);
  EXPECT_EQ(findings("ntasks=2 mpi=pmix", mpich), 1);
  EXPECT_EQ(findings("ntasks=2 launcher=mpirun", mpich), 1);
}

TEST(Batch, ObeysAWarningSignalOrRefusesIt) {
  EXPECT_THAT(script_for("signal=USR2@60"), HasSubstr("#SBATCH --signal=USR2@60\n"));
  EXPECT_THAT(script_for("signal=USR1@9 launcher=mpirun"), HasSubstr("--signal=B:USR1@9\n"));
  EXPECT_THAT(script_for("signal=R:10 launcher=mpirun"), HasSubstr("--signal=BR:10\n"));
  for (const char* option : {"signal=TERM@60", "signal=USR1@99999", "signal=X:USR1", "signal"})
    EXPECT_THROW(script_for(option), Error) << option;
}

TEST(Batch, TakesAnArrayAsSbatchWritesOne) {
  EXPECT_THAT(script_for("array=0-19%5"), HasSubstr("#SBATCH --array=0-19%5\n"));
  EXPECT_THAT(script_for("array=0-19%5"), HasSubstr("-%A_%a.out\n"));
  EXPECT_FALSE(option_problem("array", text("1,3,10-20:2")));
  for (const char* range : {"20", "5-1", "0-3%0", "0-3%", "a", ""})
    EXPECT_TRUE(option_problem("array", text(range))) << range;
}

}  // namespace
}  // namespace hpsweep::slurm
