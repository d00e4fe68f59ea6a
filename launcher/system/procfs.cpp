#include "launcher/system/procfs.hpp"

#include <fmt/format.h>
#include <sys/uio.h>

#include <unistd.h>
#include <set>

#include <bit>

#include "core/base/files.hpp"
#include "core/base/text.hpp"

namespace hpsweep {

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

std::optional<ProcessInfo> find_launcher() {
  const std::set<std::string> names{"hydra_pmi_proxy", "mpiexec", "mpirun",  "orted",
                                    "orterun",         "prted",   "prterun", "slurmstepd",
                                    "flux-shell",      "palsd"};
  auto info = process_info(::getppid());
  while (info && !names.contains(info->name)) info = process_info(info->parent);
  return info;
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

bool write_memory_of(pid_t pid, std::uintptr_t address, std::string_view bytes) {
  while (!bytes.empty()) {
    const iovec here{const_cast<char*>(bytes.data()), bytes.size()};
    const iovec there{std::bit_cast<void*>(address), bytes.size()};
    const ssize_t size = ::process_vm_writev(pid, &here, 1, &there, 1, 0);
    if (size <= 0) return false;
    address += size;
    bytes.remove_prefix(size);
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
