#include "launcher/worker/children/unix_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace hpsweep {
namespace {

// `attach` is bind or connect.
std::optional<File> attached_socket(int type, const std::string& name,
                                    int (*attach)(int, const sockaddr*, socklen_t)) {
  File socket(::socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "a socket");
  if (socket.descriptor() < 0) fail_on_file("make", "a socket", errno);
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (attach(socket.descriptor(), reinterpret_cast<const sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + size) != 0)
    return std::nullopt;
  return socket;
}

}  // namespace

std::optional<File> bind_abstract(const std::string& name) {
  return attached_socket(SOCK_STREAM, name, ::bind);
}

std::optional<File> connect_abstract(const std::string& name) {
  return attached_socket(SOCK_SEQPACKET, name, ::connect);
}

std::optional<pid_t> own_peer(const File& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known = ::getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return known && peer.uid == ::geteuid() ? std::optional(peer.pid) : std::nullopt;
}

}  // namespace hpsweep
