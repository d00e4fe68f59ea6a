#include "launcher/system/procfs.hpp"

#include <fmt/format.h>
#include <sys/uio.h>
#include <unistd.h>

#include <bit>
#include <map>

#include "core/base/files.hpp"
#include "core/base/text.hpp"

namespace hpsweep {
namespace {

std::vector<pid_t> numbered_entries(const fs::path& directory) {
  std::vector<pid_t> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
    if (const auto number = parse_number<pid_t>(entry->path().filename().native())) {
      numbers.push_back(*number);
    }
  }
  return numbers;
}

void add_listed_children(pid_t pid, std::vector<pid_t>& found) {
  for (const pid_t thread : numbered_entries(fmt::format("/proc/{}/task", pid))) {
    const auto list = read_file(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or("");
    for (const std::string_view word : split(list, ' ')) {
      if (const auto child = parse_number<pid_t>(word)) found.push_back(*child);
    }
  }
}

}  // namespace

std::optional<ProcessInfo> process_info(pid_t pid) {
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const std::size_t open = stat.find('('), close = stat.rfind(") ");
  if (open == stat.npos || close == stat.npos) return std::nullopt;
  const auto words = split(std::string_view(stat).substr(close + 2), ' ');
  constexpr std::size_t state = 0, parent = 1, start = 19;
  if (words.size() <= start || words[state] == "Z" || words[state] == "X") return std::nullopt;
  return ProcessInfo{pid, parse_number<pid_t>(words[parent]).value_or(0),
                     stat.substr(open + 1, close - open - 1),
                     parse_number<std::uint64_t>(words[start]).value_or(0)};
}

std::vector<pid_t> descendants_of(pid_t pid) {
  // Not every kernel lists a task's children. Looking at every process is much slower.
  static const bool listed = ::access("/proc/thread-self/children", R_OK) == 0;
  std::map<pid_t, std::vector<pid_t>> children;
  for (const pid_t other : listed ? std::vector<pid_t>{} : numbered_entries("/proc")) {
    if (const auto info = process_info(other)) children[info->parent].push_back(other);
  }
  std::vector<pid_t> found{pid};
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (listed) {
      add_listed_children(found[i], found);
    } else if (auto entry = children.extract(found[i])) {
      found.insert(found.end(), entry.mapped().begin(), entry.mapped().end());
    }
  }
  found.erase(found.begin());
  return found;
}

bool read_memory_of(pid_t pid, std::uintptr_t address, std::span<char> bytes) {
  while (!bytes.empty()) {  // One call copies less than 2 GiB.
    const iovec here{bytes.data(), bytes.size()};
    const iovec there{std::bit_cast<void*>(address), bytes.size()};
    const ssize_t size = ::process_vm_readv(pid, &here, 1, &there, 1, 0);
    if (size <= 0) return false;
    address += size;
    bytes = bytes.subspan(size);
  }
  return true;
}

std::string process_number_space() {
  std::error_code unknown;
  return fmt::format("{} {}",
                     trim(read_file("/proc/sys/kernel/random/boot_id").value_or(host_name())),
                     fs::read_symlink("/proc/self/ns/pid", unknown).string());
}

std::optional<double> seconds_without_cpu(pid_t task) {
  const std::string stat = read_file(fmt::format("/proc/{}/schedstat", task)).value_or("");
  const auto words = split(stat, ' ');
  const auto nanoseconds = words.size() > 1 ? parse_number<double>(words[1]) : std::nullopt;
  return nanoseconds ? std::optional(*nanoseconds / 1e9) : std::nullopt;
}

}  // namespace hpsweep
