#pragma once

#include "launcher/worker/children/child.hpp"

namespace hpsweep {

// Asks options.fork's server for a process, under a keeper that has that socket.
void request_fork(const Child::Options& options, int keeper_socket, int out, int error);

}  // namespace hpsweep
