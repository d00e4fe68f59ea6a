#include "core/base/affinity.hpp"

#include <sched.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "core/base/error.hpp"

namespace hpsweep {
namespace {

// One cpu_set_t holds 1,024 CPUs, and the kernel refuses a mask narrower than its own.
using WideMask = std::array<cpu_set_t, 16>;

}  // namespace

std::vector<int> current_mask() {
  WideMask mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0)
    fail("cannot read this process's CPU mask: {}", std::generic_category().message(errno));
  const int count = CPU_COUNT_S(sizeof mask, mask.data());
  std::vector<int> cpus;
  for (int cpu = 0; std::ssize(cpus) < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

bool set_mask(pid_t thread, const std::vector<int>& cpus) {
  WideMask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  return ::sched_setaffinity(thread, sizeof mask, mask.data()) == 0;
}

}  // namespace hpsweep
