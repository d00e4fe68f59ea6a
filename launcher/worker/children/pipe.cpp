#include "launcher/worker/children/pipe.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <vector>

namespace hpsweep {

void await_input(std::initializer_list<int> descriptors, double seconds) {
  std::vector<pollfd> waits;
  for (const int descriptor : descriptors) waits.push_back({descriptor, POLLIN});
  ::poll(waits.data(), waits.size(), static_cast<int>(std::ceil(1e3 * seconds)));
}

bool read_available(int descriptor, std::string& text) {
  std::array<char, 1 << 16> block;
  const ssize_t size = ::read(descriptor, block.data(), block.size());
  if (size > 0) text.append(block.data(), size);
  return size > 0;
}

Pipe Pipe::plain() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_on_file("make", "a pipe", errno);
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {{ends[0], "a pipe"}, {ends[1], "a pipe"}};
}

Pipe Pipe::terminal() {
  auto reader = File::try_open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  std::array<char, 64> name{};
  const bool named = reader && ::unlockpt(reader->descriptor()) == 0 &&
                     ::ptsname_r(reader->descriptor(), name.data(), name.size()) == 0;
  auto writer = named ? File::try_open(name.data(), O_WRONLY | O_NOCTTY) : std::nullopt;
  termios mode{};
  if (!writer || ::tcgetattr(writer->descriptor(), &mode) != 0) return plain();
  ::cfmakeraw(&mode);
  ::tcsetattr(writer->descriptor(), TCSANOW, &mode);
  const winsize size{.ws_row = 50, .ws_col = 200};  // Some programs wrap their lines to it.
  ::ioctl(writer->descriptor(), TIOCSWINSZ, &size);
  return {std::move(*reader), std::move(*writer)};
}

}  // namespace hpsweep
