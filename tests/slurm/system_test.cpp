// The parts of slurm/ that read the system or run programs, and batch scripts as bash runs them.
#include <dlfcn.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include "core/base/duration.hpp"
#include "core/base/files.hpp"
#include "core/base/random.hpp"
#include "core/base/text.hpp"
#include "slurm/batch.hpp"
#include "slurm/cgroups.hpp"
#include "slurm/lists.hpp"

namespace hpsweep::slurm {
namespace {

using testing::HasSubstr;

TEST(Observe, ListsTheGpusOfADriverDouble) {
  ASSERT_NE(dlopen(DRIVER_DOUBLE, RTLD_NOW), nullptr);  // It now answers to libcuda.so.1.
  setenv("FAKE_GPUS", "4", 1);
  setenv("CUDA_VISIBLE_DEVICES", "3,GPU-00000001", 1);
  const auto gpus = observe(true).gpus.devices;
  ASSERT_EQ(gpus.size(), 2);
  EXPECT_EQ(gpus[0].uuid, "GPU-00000003-0000-0000-0000-000000000000");
  EXPECT_EQ(gpus[1].pci, "ffff:01:00.0");
  setenv("FAKE_GPUS", "0", 1);
  EXPECT_EQ(observe(true).gpus.problem, "cuInit gave CUDA_ERROR_NO_DEVICE");
}

TEST(Observe, SeesTheMaskThatWasBound) {
  const std::vector<int> before = ids_of(observe(false).mask.unpack());
  bind_process({before.back()});
  EXPECT_EQ(ids_of(observe(false).mask.unpack()), std::vector{before.back()});
  bind_process(before);
}

TEST(Gpus, AreListedForAChildThroughTheListsOfItsParent) {
  const auto list = [](const Environment& environment, bool amd) {
    return variables_for_gpus(environment, {1, 0}, amd)
        .at(amd ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES");
  };
  EXPECT_EQ(list({}, true), "1,0");
  EXPECT_EQ(list({{"CUDA_VISIBLE_DEVICES", "4,GPU-ab"}, {"HIP_VISIBLE_DEVICES", "7"}}, false),
            "GPU-ab,4");
  EXPECT_EQ(list({{"ROCR_VISIBLE_DEVICES", "4,5,6"}, {"CUDA_VISIBLE_DEVICES", "2,0"}}, true),
            "4,6");
  EXPECT_EQ(list({{"ROCR_VISIBLE_DEVICES", "4,5"},
                  {"HIP_VISIBLE_DEVICES", "GPU-ab,1"},
                  {"CUDA_VISIBLE_DEVICES", "0"}},
                 true),
            "5,GPU-ab");
}

class System : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root.data()), nullptr); }
  void TearDown() override { fs::remove_all(root); }

  void write(const std::string& name, const std::string& content) const {
    make_directories((fs::path(root) / name).parent_path());
    replace_file(fs::path(root) / name, content);
    fs::permissions(fs::path(root) / name, fs::perms::owner_all);
  }
  [[nodiscard]] std::string read(const std::string& name) const {
    return read_file(fs::path(root) / name).value_or("");
  }
  [[nodiscard]] int run(const std::string& command) const {
    const std::string line = fmt::format("cd {} && {}", shell_quote(root), command);
    return WEXITSTATUS(std::system(line.c_str()));  // NOLINT(bugprone-command-processor)
  }

  // Runs the script against TEST DOUBLES. Each step is "status,state,reason,signal,progress",
  // and the time of its preemption if it has one.
  std::string play(const std::vector<std::string>& steps, const char* launcher = "srun",
                   int scontrol_status = 0) const {
    write("steps", join(steps, "\n") + "\n");
    write("calls", "");
    write("last", "");
    write(launcher, R"(#!/bin/bash
printf 'step ' >>calls; head -1 steps >last; sed -i 1d steps; exit $(cut -d, -f1 last)
)");
    write("hpsweep", R"(#!/bin/bash
IFS=, read -r _ state reason signal progress _ <last || exit 2; field=${!#}; echo "${!field}")");
    write("scontrol", fmt::format(R"sh(#!/bin/sh
[ "$1" = show ] && echo "JobState=RUNNING PreemptTime=$(cut -d, -f6 last)" && exit
printf "$1 " >>calls; exit {})sh",
                                  scontrol_status));
    write("sbatch", "#!/bin/sh\nprintf 'sbatch ' >>calls");
    write("job", batch_script({"a",
                               root + "/hpsweep",
                               "it's $HOME",
                               {"c.toml"},
                               {{"launcher", {std::string(launcher)}}}}));
    const int status = run("PATH=$PWD:$PATH SLURM_JOB_ID=7 bash job 2>errors");
    return read("calls") + std::to_string(status);
  }

  std::string root = fs::temp_directory_path() / "hpsweep-XXXXXX";
};

TEST_F(System, ScriptGoesOnOnlyWhenItShould) {
  for (const char* with : {"srun", "mpirun"}) {
    EXPECT_EQ(play({"0,done,,,9"}, with), "step 0");
    EXPECT_EQ(play({"1,failed,,,9"}, with), "step 1");
    EXPECT_EQ(play({"75,interrupted,deadline,,1"}, with), "step requeue 75");
    EXPECT_EQ(play({"75,interrupted,deadline,,0"}, with), "step 75");
    EXPECT_EQ(play({"75,interrupted,signal,SIGUSR1,1"}, with, 1), "step requeue sbatch 75");
    EXPECT_EQ(play({"75,interrupted,signal,SIGTERM,1"}, with), "step 75");
    EXPECT_EQ(play({"75,interrupted,signal,SIGUSR2,1"}, with), "step requeue 75");
    EXPECT_EQ(play({"75,interrupted,signal,SIGTERM,0,2026-01-01"}, with), "step requeue 75");
    EXPECT_EQ(play({"143,dead,,,0,2026-01-01"}, with), "step requeue 75");
    EXPECT_EQ(play({"75,interrupted,stop,,1,2026-01-01"}, with), "step 75");
    EXPECT_EQ(play({"75,interrupted,stop,,1"}, with), "step 75");
    EXPECT_EQ(
        play({"139,dead,,,1", "75,interrupted,stalled,,2", "139,dead,,,2", "139,dead,,,2"}, with),
        "step step step step 139");
    EXPECT_EQ(play({"137,interrupted,signal,SIGTERM,0", "0,done,,,9"}, with), "step step 0");
  }
}

TEST_F(System, ScriptPassesShellcheck) {
  if (run("command -v shellcheck >found") != 0) GTEST_SKIP() << "shellcheck is missing";
  for (const char* with : {"srun", "mpirun"}) {
    write("job", batch_script({"a",
                               "/my bin/hpsweep",
                               "it's",
                               {"c.toml"},
                               {{"launcher", {std::string(with)}}},
                               {},
                               true}));
    EXPECT_EQ(run("shellcheck job"), 0);
  }
}

TEST_F(System, QuotaIsTheTightestOfTheCgroupsAbove) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  EXPECT_FALSE(read_cpu_quota(root));
  write("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(read_cpu_quota(root), 2.5);
}

TEST_F(System, QuotaIsReadFromCgroupVersionOneAlsoInAContainer) {
  const auto limit = [&](const std::string& group, const char* microseconds) {
    write("sys/fs/cgroup/" + group + "/cpu.cfs_quota_us", microseconds);
    write("sys/fs/cgroup/" + group + "/cpu.cfs_period_us", "100000\n");
  };
  write("proc/self/cgroup", "5:cpuset:/a:b\n4:cpu,cpuacct:/a:b\n1:name=systemd:/a:b\n0::/\n");
  limit("cpuset/a:b", "100000\n");
  limit("cpu,cpuacct", "-1\n");
  EXPECT_FALSE(read_cpu_quota(root));
  limit("cpu,cpuacct", "400000\n");  // A container has its own group mounted at the top.
  EXPECT_EQ(read_cpu_quota(root), 4);
  limit("cpu,cpuacct/a:b", "150000\n");
  EXPECT_EQ(read_cpu_quota(root), 1.5);
}

TEST_F(System, AvailableMemoryIsTheLeastOfTheNodesAndTheCgroupsWithoutTheirCaches) {
  write("proc/meminfo", "MemFree:  1 kB\nMemAvailable:      8 kB\n");
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(read_available_memory(root), 8192U);
  write("sys/fs/cgroup/job/memory.max", "5000\n");
  write("sys/fs/cgroup/job/memory.current", "4000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 3000\ninactive_file 200\nactive_file 30\n");
  EXPECT_EQ(read_available_memory(root), 1230U);
  write("sys/fs/cgroup/job/memory.high", "3000\n");
  EXPECT_EQ(read_available_memory(root), 0U);

  write("proc/self/cgroup", "4:memory:/job\n");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "4000\n");
  write("sys/fs/cgroup/memory/job/memory.stat", "active_file 1\ntotal_active_file 50\n");
  EXPECT_EQ(read_available_memory(root), 1050U);
}

TEST_F(System, BelievesOnlyWhatASqueueDoubleProves) {
  const std::string path = environment_variable("PATH").value_or("");
  setenv("PATH", root.c_str(), 1);
  const auto answer = [&](const std::string& line) { write("squeue", "#!/bin/sh\necho " + line); };
  EXPECT_FALSE(job_is_gone("7"));
  answer("RUNNING");
  EXPECT_FALSE(job_is_gone("7"));
  answer("slurm_load_jobs error: Invalid job id specified");
  EXPECT_TRUE(job_is_gone("7"));
  answer("1-00:00:00");
  EXPECT_NEAR(job_end_time({{"SLURM_JOB_ID", "7"}}).value_or(0), unix_seconds() + 86400, 600);
  answer("TIMEOUT; exec /bin/sleep 600");
  EXPECT_FALSE(job_is_gone("7"));
  setenv("PATH", path.c_str(), 1);
}

TEST_F(System, ReadsTheTimeLeftFromDoublesOfOtherSchedulers) {
  const std::string path = environment_variable("PATH").value_or("");
  setenv("PATH", root.c_str(), 1);
  const auto left = [&](const char* program, const std::string& answer, const Environment& job) {
    write(program, fmt::format("#!/bin/sh\nprintf '{}'; echo \"$*\" >{}/asked", answer, root));
    const auto end = job_end_time(job);
    return end ? std::lround((*end - unix_seconds()) / 60) : -1;  // In minutes.
  };
  const Environment lsf{{"LSB_JOBID", "7"}, {"LSB_JOBINDEX", "3"}};
  EXPECT_EQ(left("bjobs", "1:30 L", lsf), 90);
  EXPECT_EQ(read("asked"), "-noheader -o time_left 7[3]\n");
  EXPECT_EQ(left("bjobs", "01:30:00 L", lsf), 90);
  EXPECT_EQ(left("bjobs", "1:30 E", lsf), -1);
  EXPECT_EQ(left("bjobs", "Job <7> is not found", lsf), -1);
  EXPECT_EQ(left("flux", "600", {{"FLUX_URI", "local://"}}), 10);
  EXPECT_EQ(left("flux", "4294967295", {{"FLUX_URI", "local://"}}), -1);

  const std::string listing =
      "Job Id: 7\n  resources_used.walltime = 00:10:00\n  Resource_List.walltime = 48:00:00";
  Environment pbs{{"PBS_JOBID", "7.head"}, {"PBS_NODEFILE", root + "/nodes"}};
  EXPECT_EQ(left("qstat", listing, pbs), 48 * 60 - 10);
  write("nodes", "n1\n");
  fs::last_write_time(root + "/nodes", fs::file_time_type::clock::now() - std::chrono::minutes(20));
  EXPECT_EQ(left("qstat", listing, pbs), 48 * 60 - 20);
  EXPECT_EQ(left("qstat", "qstat: Unknown Job Id", pbs), -1);
  pbs["PBS_WALLTIME"] = "3600";
  EXPECT_EQ(left("qstat", "", pbs), 40);

  EXPECT_EQ(
      left("squeue", "5:00",
           {{"SLURM_JOB_ID", "7"}, {"SLURM_ARRAY_JOB_ID", "7"}, {"SLURM_ARRAY_TASK_ID", "2"}}),
      5);
  EXPECT_THAT(read("asked"), HasSubstr("--jobs=7_2 "));
  setenv("PATH", path.c_str(), 1);
}

TEST_F(System, RealSlurmReadsHostListsAndAwkwardNamesAsWeDo) {
  std::string hosts = "login,a[1-2]b[3-4],n[098-101]";
  Random random(1);
  for (int i = 0; i < 100; ++i) {
    const auto first = random.below(120), width = 1 + random.below(4);
    hosts +=
        fmt::format(",r{}n[{:0{}}-{:0{}},900]", i, first, width, first + random.below(15), width);
  }
  const std::string name = R"(a 'b' "c" #d \e $f %j)";
  write("job", batch_script({name, "/bin/true", "runs", {}, {{"time", {std::string("3m")}}}}));
  write("ask", fmt::format("scontrol show hostnames '{}' >hosts && sbatch --test-only job && "
                           "sbatch --hold job && squeue -h -o '%j|%l' >queue",
                           hosts));
  const int status = run(shell_quote(WITH_SLURM) + " bash ask");
  if (status == 77) GTEST_SKIP() << "no cluster can be started here";
  EXPECT_EQ(status, 0);
  EXPECT_EQ(read("hosts"), join(parse_host_list(hosts).value(), "\n") + "\n");
  EXPECT_EQ(read("queue"), name + "|3:00\n");
}

}  // namespace
}  // namespace hpsweep::slurm
