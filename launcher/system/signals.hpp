#pragma once

#include <string>

namespace hpsweep {

// Counts SIGUSR1, SIGTERM and SIGINT, and ignores SIGPIPE and SIGXFSZ. Call it again whenever a
// library may have taken one of them.
void catch_signals();

int times_caught(int signal);

// "SIGTERM".
std::string signal_name(int signal);

}  // namespace hpsweep
