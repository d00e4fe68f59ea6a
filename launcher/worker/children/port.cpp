#include "launcher/worker/children/port.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/base/error.hpp"
#include "core/base/random.hpp"

namespace hpsweep {
namespace {

template <class Address>
std::optional<File> bound_socket(int family, const Address& address, socklen_t size) {
  File socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "a socket");
  if (socket.descriptor() < 0) fail_on_file("make", "a socket", errno);
  if (::bind(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address), size) != 0)
    return std::nullopt;
  return socket;
}

}  // namespace

std::optional<File> bind_abstract(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return bound_socket(AF_UNIX, address, offsetof(sockaddr_un, sun_path) + 1 + size);
}

std::optional<pid_t> own_peer(const File& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known = ::getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return known && peer.uid == ::geteuid() ? std::optional(peer.pid) : std::nullopt;
}

// The port itself cannot be held, as the trial must bind it. So it is below those that Linux gives
// to outgoing connections, and above the well-known ones, torchrun's 29500 apart.
Port::Port() {
  constexpr int first = 20000, count = 9000;
  static auto turn = static_cast<int>(Random(::getpid()).below(count));
  for (int attempt = 0; attempt < count; ++attempt) {
    number_ = first + (turn = (turn + 1) % count);
    claim_ = bind_abstract(fmt::format("hpsweep-port-{}", number_));
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(number_)};
    if (claim_ && bound_socket(AF_INET, address, sizeof address)) return;
  }
  fail("no port from {} to {} is free for MASTER_PORT", first, first + count - 1);
}

}  // namespace hpsweep
