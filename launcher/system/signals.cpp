#include "launcher/system/signals.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <map>

namespace hpsweep {
namespace {

std::array<std::atomic<int>, NSIG> counts;

}  // namespace

void catch_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { ++counts[signal]; };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) ::sigaction(signal, &action, nullptr);
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

int times_caught(int signal) { return counts[signal]; }

std::string signal_name(int signal) {
  // sigabbrev_np is newer than the C library of many clusters.
  static const std::map<int, const char*> names{
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGHUP, "SIGHUP"},
      {SIGILL, "SIGILL"},   {SIGINT, "SIGINT"},   {SIGKILL, "SIGKILL"}, {SIGPIPE, "SIGPIPE"},
      {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"}, {SIGUSR1, "SIGUSR1"}, {SIGXFSZ, "SIGXFSZ"}};
  return names.contains(signal) ? names.at(signal) : "signal " + std::to_string(signal);
}

}  // namespace hpsweep
