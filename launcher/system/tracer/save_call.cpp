#include "launcher/system/tracer/save_call.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <optional>

#include "launcher/system/file_events.hpp"
#include "launcher/system/tracer/context.hpp"
#include "launcher/system/tracer/path.hpp"

namespace hpsweep::tracing {
namespace {

template <class... Arguments>
auto despite_signals(int call, Arguments... arguments) {
  while (true) {
    const auto result = ::syscall(call, arguments...);
    if (result >= 0 || errno != EINTR) return result;
  }
}

bool connect_to(int socket, Text name) {
  sockaddr_un address;
  address.sun_family = AF_UNIX;
  address.sun_path[0] = '\0';
  const std::size_t size = std::min(name.size(), sizeof address.sun_path - 1);
  std::copy_n(name.begin(), size, address.sun_path + 1);
  return despite_signals(SYS_connect, socket, &address,
                         offsetof(sockaddr_un, sun_path) + 1 + size) == 0;
}

}  // namespace

SaveCall::~SaveCall() {
  if (socket_ < 0) return;
  const int errno_before = errno;
  ::syscall(SYS_shutdown, socket_, SHUT_RDWR);  // Another thread may have forked meanwhile.
  ::syscall(SYS_close, socket_);
  errno = errno_before;
}

void SaveCall::announce(int folder, const char* path, Access access) {
  Text fields = variable(saves_variable);
  if (fields.empty() || path == nullptr) return;
  const Text name = take_field(fields, separator), pattern = take_field(fields, separator),
             resumed = take_field(fields, separator);
  if (access == Access::read && resumed.empty()) return;
  Path file;
  file.locate(folder, path);
  std::optional<Text> inside;
  while (!inside && !fields.empty()) inside = below(file.text(), take_field(fields, separator));
  if (!inside) return;
  if (access == Access::read && !below(*inside, resumed)) {
    // A data set may lie in the directory. A command would read its state before that.
    constexpr int most_reads = 100;
    static std::atomic<std::int64_t> reads = 0;
    if (reads >= most_reads || !status_of(file)) return;
    ++reads;
    access = Access::read_other;
  } else if (access != Access::leave && checkpoint_length(pattern, *inside) == 0) {
    return;
  }

  SaveHeader header{access};
  ::syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &header.time);
  const Text gap(&separator, 1);
  const Path record{Text(reinterpret_cast<const char*>(&header), sizeof header),
                    variable("RANK"),
                    gap,
                    variable("WORLD_SIZE"),
                    gap,
                    *inside};
  socket_ = static_cast<int>(::syscall(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (record.text().empty() || !connect_to(socket_, name)) return;
  despite_signals(SYS_sendto, socket_, record.c_str(), record.text().size(), MSG_NOSIGNAL, nullptr,
                  0);
  char answer = 0;
  despite_signals(SYS_read, socket_, &answer, sizeof answer);
}

}  // namespace hpsweep::tracing
