#pragma once

#include <sys/types.h>

#include <vector>

namespace hpsweep {

// The CPUs on which the calling thread may run, and which a process that it starts would inherit.
std::vector<int> current_mask();

// Returns false, with errno set, if the system refuses. The calling thread is 0.
bool set_mask(pid_t thread, const std::vector<int>& cpus);

}  // namespace hpsweep
