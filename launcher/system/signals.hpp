#pragma once

#include <array>
#include <csignal>
#include <string>

namespace hpsweep {

// What schedulers send as a job's time runs out: SLURM the first, LSF the second, Flux the third.
inline constexpr std::array limit_signals{SIGUSR1, SIGUSR2, SIGALRM};

// Counts those, SIGTERM and SIGINT, and ignores SIGPIPE and SIGXFSZ. Call it again whenever a
// library may have taken one of them. A library that handles SIGUSR2 or SIGALRM keeps it.
void catch_signals();

int times_caught(int signal);

// Since the last of the limit signals came; infinite if none has.
double seconds_since_limit_signal();

// "SIGTERM".
std::string signal_name(int signal);

}  // namespace hpsweep
