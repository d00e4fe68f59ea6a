#include "slurm/cgroups.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/text.hpp"

namespace hpsweep::slurm {
namespace {

// The directories of this process's cgroup and of those above it.
std::vector<fs::path> cgroups_of(const fs::path& root, std::string_view controller) {
  const std::string lines = read_file(root / "proc/self/cgroup").value_or("");
  std::vector<fs::path> groups;
  for (const std::string_view line : split(lines, '\n')) {
    const auto parts = split(line, ':');  // The hierarchy, its controllers and the group's path.
    if (parts.size() < 3) continue;
    if (!parts[1].empty() && std::ranges::count(split(parts[1], ','), controller) == 0) continue;
    const fs::path mount = root / "sys/fs/cgroup" / parts[1];
    const fs::path own = line.substr(parts[0].size() + parts[1].size() + 2);
    // In a container only the top of this path may exist.
    for (fs::path group = own.relative_path();; group = group.parent_path()) {
      groups.push_back(mount / group);
      if (group.empty()) break;
    }
  }
  return groups;
}

std::string trimmed_file(const fs::path& path) {
  return std::string(trim(read_file(path).value_or("")));
}

// Version 2 has "QUOTA PERIOD" in one file, version 1 a file for each. No limit is "max" or -1.
std::optional<double> quota_of(const fs::path& group) {
  std::string text = trimmed_file(group / "cpu.max");
  if (text.empty())
    text =
        trimmed_file(group / "cpu.cfs_quota_us") + " " + trimmed_file(group / "cpu.cfs_period_us");
  const auto words = split(text, ' ');
  const auto quota = parse_number<std::uint64_t>(words.front());
  const auto period = parse_number<std::uint64_t>(words.back());
  if (words.size() != 2 || quota.value_or(0) == 0 || period.value_or(0) == 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

// The number on the line that starts with `name`, in memory.stat or /proc/meminfo.
std::optional<std::uint64_t> statistic(std::string_view lines, std::string_view name) {
  for (const std::string_view line : split(lines, '\n')) {
    if (line.starts_with(name))
      return parse_number<std::uint64_t>(split(trim(line.substr(name.size())), ' ').front());
  }
  return std::nullopt;
}

std::uint64_t available_memory_of(const fs::path& group) {
  const auto bytes = [&](const char* name) {
    return parse_number<std::uint64_t>(trimmed_file(group / name));
  };
  std::uint64_t limit = UINT64_MAX;
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"})
    limit = std::min(limit, bytes(name).value_or(limit));
  if (limit == UINT64_MAX) return limit;
  const auto current = bytes("memory.current");  // Version 2.
  std::uint64_t used = current ? *current : bytes("memory.usage_in_bytes").value_or(limit);
  const std::string statistics = trimmed_file(group / "memory.stat");
  const std::string prefix = current ? "" : "total_";
  for (const char* cache : {"active_file ", "inactive_file "})
    used -= std::min(used, statistic(statistics, prefix + cache).value_or(0));
  return limit - std::min(limit, used);
}

}  // namespace

std::optional<double> read_cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  for (const fs::path& group : cgroups_of(root, "cpu")) {
    const auto quota = quota_of(group);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

std::uint64_t read_available_memory(const fs::path& root) {
  std::uint64_t bytes =
      1024 * statistic(trimmed_file(root / "proc/meminfo"), "MemAvailable:").value_or(0);
  for (const fs::path& group : cgroups_of(root, "memory"))
    bytes = std::min(bytes, available_memory_of(group));
  return bytes;
}

}  // namespace hpsweep::slurm
