#pragma once

#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// What /proc tells of processes.
namespace hpsweep {

// The calling thread's number there. The C library of RHEL 8 has no gettid().
inline pid_t thread_id() { return static_cast<pid_t>(::syscall(SYS_gettid)); }

struct ProcessInfo {
  pid_t pid = 0, parent = 0;
  std::string name;
  std::uint64_t start_ticks = 0;  // Tells it from a later process with its number.
};

// Nothing if it has ended, reaped or not.
std::optional<ProcessInfo> process_info(pid_t pid);

// The launcher's process among this one's ancestors. A wrapper script may stand between them.
std::optional<ProcessInfo> find_launcher();

// Copies from another process's memory. Returns false if the system does not allow that.
bool read_memory_of(pid_t pid, std::uintptr_t address, std::span<char> bytes);
bool write_memory_of(pid_t pid, std::uintptr_t address, std::string_view bytes);

// The same in two processes if they mean the same by a process number.
std::string process_number_space();

// How long this process or thread has been ready to run without a CPU.
std::optional<double> seconds_without_cpu(pid_t task);

}  // namespace hpsweep
