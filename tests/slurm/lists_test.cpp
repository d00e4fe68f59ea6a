#include "slurm/lists.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <set>

#include "core/base/random.hpp"
#include "core/base/text.hpp"

namespace hpsweep::slurm {
namespace {

TEST(Lists, ReadBackRandomMasksAndCounts) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    std::string mask;
    std::vector<std::string> groups;
    std::vector<int> cpus, counts;
    for (int place = 0; place <= seed; ++place) {
      const auto digit = random.below(16), times = 1 + random.below(3);
      mask.insert(0, fmt::format("{:X}", digit));
      for (int bit = 0; bit < 4; ++bit) {
        if ((digit >> bit & 1) != 0) cpus.push_back(4 * place + bit);
      }
      groups.push_back(times == 1 ? std::to_string(digit) : fmt::format("{}(x{})", digit, times));
      counts.insert(counts.end(), times, static_cast<int>(digit));
    }
    ASSERT_EQ(parse_cpu_mask("0x" + mask), cpus) << "seed " << seed;
    ASSERT_EQ(parse_counts(join(groups, ",")), counts) << "seed " << seed;
  }
}

TEST(Lists, ExpandRandomHostListsInOrder) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    std::vector<std::string> patterns, hosts;
    for (auto left = 1 + random.below(3); left > 0; --left) {
      std::string pattern = fmt::format("n-{}", left);
      std::vector<std::string> names{pattern};
      for (auto brackets = random.below(3); brackets > 0; --brackets) {
        std::vector<std::string> ranges, numbers, longer;
        for (auto more = 1 + random.below(3); more > 0; --more) {
          const auto first = random.below(105), last = first + random.below(4);
          const auto width = 1 + random.below(4);
          const auto padded = [&](auto n) { return fmt::format("{:0{}}", n, width); };
          ranges.push_back(first == last ? padded(first) : padded(first) + "-" + padded(last));
          for (auto n = first; n <= last; ++n) numbers.push_back(padded(n));
        }
        pattern += "r[" + join(ranges, ",") + "]";
        for (const std::string& name : names) {
          for (const std::string& n : numbers) longer.push_back(name + "r" + n);
        }
        names = longer;
      }
      patterns.push_back(pattern + ".ib");
      for (const std::string& name : names) hosts.push_back(name + ".ib");
    }
    ASSERT_EQ(parse_host_list(join(patterns, ",")), hosts) << "seed " << seed;
  }
}

TEST(Lists, UniteRandomBindListsAndCutGpuListsAtTheFirstBadEntry) {
  const std::vector<std::string> good{"0", "12", "GPU-8932f937-d72c", "MIG-GPU-8932f937/1/0"};
  const std::vector<std::string> bad{"-1", "", "NoDevFiles", "1.5"};
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    std::set<int> cpus;
    std::vector<std::string> masks, ids, gpus;
    for (auto left = 1 + random.below(6); left > 0; --left) {
      const int cpu = static_cast<int>(random.below(600));
      const char* repeat = random.below(3) == 0 ? "*4" : "";
      cpus.insert(cpu);
      masks.push_back(fmt::format("0x0{}{}{}", 1 << cpu % 4, std::string(cpu / 4, '0'), repeat));
      ids.push_back(fmt::format("{}{}", cpu, repeat));
      gpus.push_back(good[random.below(good.size())]);
    }
    const std::vector expected(cpus.begin(), cpus.end());
    ASSERT_EQ(parse_bind_list("mask_cpu:", join(masks, ",")), expected) << "seed " << seed;
    ASSERT_EQ(parse_bind_list("map_cpu:", join(ids, ",")), expected) << "seed " << seed;
    ASSERT_FALSE(parse_bind_list("mask_ldom:", join(masks, ","))) << "seed " << seed;
    ASSERT_EQ(parse_gpu_list(join(gpus, ", ") + "," + bad[seed % bad.size()] + ",3"), gpus);
  }
}

TEST(Lists, RefuseMalformedAndHugeText) {
  for (const char* hosts : {"n[3-1]", "n[1", "n]", "n[0-99999999999]", "a[1-9999]b[1-9999]"}) {
    EXPECT_FALSE(parse_host_list(hosts)) << hosts;
  }
  for (const char* counts : {"2(x", "2(x0)", "-1", "1(x99999999999)"}) {
    EXPECT_FALSE(parse_counts(counts)) << counts;
  }
  EXPECT_FALSE(parse_cpu_mask(std::string(100'000, 'f')));
  EXPECT_EQ(join(parse_gpu_list("1,GPU-ab,MIG-cd,-1,2")), "1, GPU-ab, MIG-cd");
}

}  // namespace
}  // namespace hpsweep::slurm
