#include "launcher/system/streams.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

namespace hpsweep {
namespace {

std::atomic<int> real_out = STDOUT_FILENO, real_error = STDERR_FILENO;

// A closed terminal or pipe is no reason to end a sweep.
void write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t done = ::write(descriptor, text.data(), text.size());
    if (done < 0 && errno != EINTR) return;
    if (done > 0) text.remove_prefix(done);
  }
}

}  // namespace

void write_out(std::string_view text) { write_all(real_out, text); }

void write_error(std::string_view text) { write_all(real_error, text); }

void redirect_streams(int descriptor) {
  std::fflush(nullptr);
  real_out = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
  real_error = ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
  ::dup2(descriptor, STDOUT_FILENO);
  ::dup2(descriptor, STDERR_FILENO);
  // A line must count as a sign of life when it is printed.
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
}

void restore_streams() {
  ::dup2(real_out, STDOUT_FILENO);
  ::dup2(real_error, STDERR_FILENO);
}

}  // namespace hpsweep
