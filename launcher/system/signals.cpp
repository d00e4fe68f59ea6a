#include "launcher/system/signals.hpp"

#include <atomic>
#include <limits>
#include <map>

#include "core/base/duration.hpp"

namespace hpsweep {
namespace {

std::array<std::atomic<int>, NSIG> counts;
std::atomic<double> limit_signal_at = -std::numeric_limits<double>::infinity();

void count_signal(int signal, siginfo_t* info, void* /*context*/) {
  // A plugin that sets a timer and no handler means to die of it.
  if (signal == SIGALRM && info->si_code != SI_USER) {
    std::signal(signal, SIG_DFL);
    ::raise(signal);
    return;
  }
  if (signal != SIGTERM && signal != SIGINT) limit_signal_at = steady_seconds();
  ++counts[signal];
}

}  // namespace

void catch_signals() {
  struct sigaction action{};
  action.sa_sigaction = count_signal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) ::sigaction(signal, &action, nullptr);
  for (const int signal : {SIGUSR2, SIGALRM}) {
    struct sigaction present{};
    ::sigaction(signal, nullptr, &present);
    if (present.sa_handler == SIG_DFL || present.sa_handler == SIG_IGN)
      ::sigaction(signal, &action, nullptr);
  }
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

int times_caught(int signal) { return counts[signal]; }

double seconds_since_limit_signal() { return steady_seconds() - limit_signal_at; }

std::string signal_name(int signal) {
  // sigabbrev_np is newer than the C library of many clusters.
  static const std::map<int, const char*> names{
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGHUP, "SIGHUP"},
      {SIGILL, "SIGILL"},   {SIGINT, "SIGINT"},   {SIGKILL, "SIGKILL"}, {SIGPIPE, "SIGPIPE"},
      {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"}, {SIGUSR1, "SIGUSR1"}, {SIGXFSZ, "SIGXFSZ"},
      {SIGUSR2, "SIGUSR2"}, {SIGALRM, "SIGALRM"}};
  return names.contains(signal) ? names.at(signal) : "signal " + std::to_string(signal);
}

}  // namespace hpsweep
