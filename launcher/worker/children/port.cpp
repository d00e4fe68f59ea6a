#include "launcher/worker/children/port.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/error.hpp"
#include "core/base/random.hpp"
#include "launcher/worker/children/unix_socket.hpp"

namespace hpsweep {
namespace {

bool is_free_port(int port) {
  const File socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "a socket");
  if (socket.descriptor() < 0) fail_on_file("make", "a socket", errno);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  return ::bind(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
         0;
}

}  // namespace

// The port itself cannot be held, as the trial must bind it. So it is below those that Linux gives
// to outgoing connections, and above the well-known ones, torchrun's 29500 apart.
Port::Port() {
  constexpr int first = 20000, count = 9000;
  static auto turn = static_cast<int>(Random(::getpid()).below(count));
  for (int attempt = 0; attempt < count; ++attempt) {
    number_ = first + (turn = (turn + 1) % count);
    claim_ = bind_abstract(fmt::format("hpsweep-port-{}", number_));
    if (claim_ && is_free_port(number_)) return;
  }
  fail("no port from {} to {} is free for MASTER_PORT", first, first + count - 1);
}

}  // namespace hpsweep
