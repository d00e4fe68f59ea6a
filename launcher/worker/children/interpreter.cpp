#include "launcher/worker/children/interpreter.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "core/base/backoff.hpp"
#include "core/base/error.hpp"
#include "launcher/system/installation.hpp"
#include "launcher/worker/children/unix_socket.hpp"

namespace hpsweep {
namespace {

// A named socket, since a wrapper may close the descriptors that it inherits.
File listen_on(const std::string& name) {
  auto socket = bind_abstract(name);
  if (!socket || ::listen(socket->descriptor(), 4) != 0)
    fail_on_file("listen on", "a Unix socket", errno);
  return std::move(*socket);
}

}  // namespace

std::vector<std::string> Interpreter::command(const std::string& python, const std::string& module,
                                              const std::string& function,
                                              const std::string& client) {
  const std::string start =
      "import os, sys\n"
      "if sys.version_info < (3, 9): sys.exit('hpsweep needs Python 3.9 or later; set "
      "trial.interpreter')\n"
      "if not os.path.isdir(sys.argv[1]): sys.exit('Python cannot see ' + sys.argv[1] + '; bind it "
      "into the container')\n"
      "sys.path = [sys.argv[1]] + [path for path in sys.path if path]\n"
      "from hpsweep." +
      client +
      " import main\n"
      "main(*sys.argv[2:])";
  return {python, "-u", "-c", start, module_directory() / "python", module, function};
}

Child::Options Interpreter::with_address(Child::Options options, const std::string& name) {
  options.command.push_back(name);
  return options;
}

Interpreter::Interpreter(Child::Options options, int output)
    : name_(fmt::format("hpsweep-{}-{:x}", ::getpid(), std::random_device()())),
      listener_(listen_on(name_)),
      child_(with_address(std::move(options), name_), output, output) {}

// Any user of the node can connect to such a socket.
void Interpreter::accept() {
  File socket(::accept4(listener_->descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK),
              "a socket");
  const auto peer = own_peer(socket);
  if (!peer) return;
  pid_ = *peer;
  socket_ = std::move(socket);
  listener_.reset();
}

void Interpreter::await(short events, const Idle& idle) {
  while (true) {
    std::array waits{pollfd{socket_ ? socket_->descriptor() : listener_->descriptor(), events},
                     pollfd{child_.descriptor(), POLLIN}};
    ::poll(waits.data(), waits.size(), 50);
    if (socket_ && (waits[0].revents & events) != 0) return;
    if (!socket_ && waits[0].revents != 0) {
      accept();
    } else if (child_.has_ended() || waits[0].revents != 0) {
      throw Exited();
    }
    idle();
  }
}

std::string Interpreter::receive_line(const Idle& idle) {
  std::size_t end = 0;
  while ((end = received_.find('\n')) == received_.npos) {
    await(POLLIN, idle);
    if (!read_available(socket_->descriptor(), received_)) throw Exited();
  }
  std::string line = received_.substr(0, end);
  received_.erase(0, end + 1);
  return line;
}

client::FromClient Interpreter::receive(const Idle& idle) {
  return client::from_line(receive_line(idle));
}

void Interpreter::receive_bytes(std::string& bytes, std::size_t count, const Idle& idle) {
  bytes.resize(count);
  std::size_t done = received_.copy(bytes.data(), count);
  received_.erase(0, done);
  while (done < count) {
    await(POLLIN, idle);
    const ssize_t size = ::read(socket_->descriptor(), bytes.data() + done, count - done);
    if (size <= 0) throw Exited();
    done += size;
  }
}

void Interpreter::send(const client::ToClient& message, const Idle& idle) {
  send_bytes(client::to_line(message), idle);
}

void Interpreter::send_bytes(std::string_view bytes, const Idle& idle) {
  if (!socket_) throw Exited();
  while (!bytes.empty()) {
    const ssize_t size = ::send(socket_->descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size >= 0) {
      bytes.remove_prefix(size);
    } else if (errno == EAGAIN || errno == EINTR) {
      await(POLLOUT, idle);
    } else {
      throw Exited();
    }
  }
}

bool Interpreter::is_gone() const {
  pollfd state{descriptor(), POLLRDHUP};
  return ::poll(&state, 1, 0) > 0;
}

void Interpreter::print_stacks() const {
  if (pid_ > 0 && ::kill(pid_, SIGUSR2) == 0) sleep_seconds(0.05);
}

void Interpreter::quit(double grace) {
  try {
    send(client::Quit{}, [] { throw Exited(); });
  } catch (const Exited&) {
    grace = 0;
  }
  child_.end_within(grace);
}

// The client leaves when the socket closes, unless the trial has its own handler for SIGTERM.
void Interpreter::stop(double grace) {
  child_.terminate();
  if (socket_) ::shutdown(socket_->descriptor(), SHUT_RDWR);
  listener_.reset();
  child_.end_within(grace);
}

}  // namespace hpsweep
