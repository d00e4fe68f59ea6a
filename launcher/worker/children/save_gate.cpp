#include "launcher/worker/children/save_gate.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <string_view>
#include <system_error>
#include <utility>

#include "core/base/text.hpp"
#include "launcher/system/file_events.hpp"
#include "launcher/worker/children/pipe.hpp"
#include "launcher/worker/children/unix_socket.hpp"

namespace hpsweep {
namespace {

File listen_for_saves(const std::string& name) {
  std::optional<File> socket = bind_abstract(name);
  if (!socket || ::listen(socket->descriptor(), SOMAXCONN) != 0)
    fail_on_file("listen on", "a socket", errno);
  return std::move(*socket);
}

bool has_hung_up(const File& socket) {
  char byte = 0;
  const auto size = ::recv(socket.descriptor(), &byte, 1, MSG_PEEK | MSG_DONTWAIT);
  return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}

SaveGate::Call parse_save_call(std::string_view record) {
  tracing::SaveHeader header{tracing::Access::read};
  timespec now{};
  std::memcpy(&header, record.data(), std::min(sizeof header, record.size()));
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  const auto fields = split(record.substr(sizeof header), tracing::separator);
  return {header.access, parse_number<int>(fields.at(0)).value_or(0),
          parse_number<int>(fields.at(1)).value_or(1), std::string(fields.at(2)),
          static_cast<double>(now.tv_sec - header.time.tv_sec) +
              1e-9 * static_cast<double>(now.tv_nsec - header.time.tv_nsec)};
}

}  // namespace

SaveGate::SaveGate(const std::string& name, const fs::path& directory, std::string pattern,
                   const std::string& resumed)
    : listener_(listen_for_saves(name)),
      real_directory_(fs::weakly_canonical(directory)),
      pattern_(std::move(pattern)),
      variable_(
          join({name, pattern_, resumed, directory, real_directory_}, {&tracing::separator, 1})) {}

std::optional<SaveGate::Call> SaveGate::receive() {
  while (true) {
    File socket(::accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK),
                "a socket");
    if (socket.descriptor() < 0) break;
    await_input({socket.descriptor()}, 0.05);  // The record follows at once.
    if (const auto pid = own_peer(socket)) arrived_.push_back({std::move(socket), *pid});
  }
  std::erase_if(arrived_, [](const Caller& caller) { return has_hung_up(caller.socket); });
  for (auto caller = arrived_.begin(); caller != arrived_.end(); ++caller) {
    std::string record;
    if (!read_available(caller->socket.descriptor(), record)) continue;
    waiting_ = std::move(*caller);
    arrived_.erase(caller);
    Call call = parse_save_call(record);
    using enum tracing::Access;
    waiting_->writes = call.access == create || call.access == change || call.access == arrive;
    return call;
  }
  return std::nullopt;
}

void SaveGate::release() {
  ::send(waiting_->socket.descriptor(), "g", 1, MSG_NOSIGNAL);
  if (waiting_->writes) {
    writers_.insert(waiting_->pid);
    released_.push_back(std::move(*waiting_));
  }
  waiting_.reset();
}

bool SaveGate::is_writing() {
  std::erase_if(released_, [](const Caller& caller) { return has_hung_up(caller.socket); });
  if (!released_.empty()) return true;
  std::erase_if(writers_, [this](pid_t pid) { return !has_file_open(pid); });
  return !writers_.empty();
}

// A descriptor's link in /proc has the permissions for which the file was opened.
bool SaveGate::has_file_open(pid_t pid) const {
  std::error_code gone;
  for (fs::directory_iterator link(fmt::format("/proc/{}/fd", pid), gone), end;
       !gone && link != end; link.increment(gone)) {
    std::error_code closed;
    const fs::path inside = fs::read_symlink(*link, closed).lexically_relative(real_directory_);
    if (tracing::checkpoint_length(pattern_, inside.native()) > 0 &&
        (link->symlink_status(closed).permissions() & fs::perms::owner_write) != fs::perms::none &&
        !closed)
      return true;
  }
  return false;
}

}  // namespace hpsweep
