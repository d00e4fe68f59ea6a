#include "launcher/worker/children/fork_server.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <list>

#include "core/base/backoff.hpp"
#include "core/base/duration.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "launcher/system/timeouts.hpp"
#include "launcher/worker/children/unix_socket.hpp"

namespace hpsweep {
namespace {

// Other ranks' trials may descend from a server, so it is killed only when this process ends.
std::list<Interpreter>& started_servers() {
  static auto& servers = *new std::list<Interpreter>;
  return servers;
}

void start_server(const client::ServeNode& settings, const Child::Options& options,
                  const Interpreter::Idle& idle) {
  started_servers().remove_if([](Interpreter& server) { return server.child().has_ended(); });
  const Pipe pipe = Pipe::plain();
  Interpreter& server = started_servers().emplace_back(options, pipe.writer.descriptor());
  std::string output;
  const auto listen = [&] {
    read_available(pipe.reader.descriptor(), output);
    idle();
  };
  try {
    server.receive_line(listen);
    server.send(settings, listen);
    server.receive_line(listen);
  } catch (const Interpreter::Exited&) {
    server.child().end_within(2);
    read_available(pipe.reader.descriptor(), output);
    fail("Python {}{}{}", server.child().failure().value_or("has exited"),
         output.empty() ? "" : ": ", first_line(split(trim(output), '\n').back(), 300));
  }
}

}  // namespace

ForkServer::ForkServer(const client::ServeNode& settings, const Child::Options& start,
                       const Interpreter::Idle& idle) {
  const double timeout = startup_timeout_seconds();
  AwakeClock clock;
  const auto wait = [&] {
    idle();
    if (clock.now() < timeout) return;
    fail("the imports have not ended after {}; raise HPSWEEP_STARTUP_TIMEOUT, or preload less",
         duration_text(timeout));
  };
  while (!connect(settings.name) || !await_greeting(wait)) {
    wait();
    const std::optional<File> turn_to_start = bind_abstract(settings.name + "-start");
    if (!turn_to_start) {
      sleep_seconds(0.01);
    } else if (!connect(settings.name)) {
      start_server(settings, start, wait);
    }
  }
  if (!greeting_.refusal.empty()) fail("{}", greeting_.refusal);
  if (greeting_.pid != peer_)
    fail(
        "trial.wrapper hides the trial's process ids, as --pid does; remove that or trial.preload");
}

bool ForkServer::connect(const std::string& name) {
  socket_ = connect_abstract(name);
  if (!socket_) return false;
  // Any user of the node can take such a name.
  const auto peer = own_peer(*socket_);
  if (!peer) fail("another user of {} has taken its socket's name; run it again", host_name());
  peer_ = *peer;
  return true;
}

// False if the server has ended.
bool ForkServer::await_greeting(const Interpreter::Idle& idle) {
  for (std::string packet(1 << 18, '\0');; idle()) {
    await_input({descriptor()}, 0.05);
    const ssize_t size = ::recv(descriptor(), packet.data(), packet.size(), 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (size > 0)
      greeting_ =
          std::get<client::Greeting>(client::from_line({packet.data(), packet.data() + size}));
    return size > 0;
  }
}

void ForkServer::await_own_servers() {
  const double until = steady_seconds() + 1;
  for (Interpreter& server : started_servers()) {
    while (!server.child().has_ended() && steady_seconds() < until)
      await_input({server.child().descriptor()}, 0.05);
  }
}

bool ForkServer::is_gone() const {
  pollfd state{descriptor(), POLLIN};
  return ::poll(&state, 1, 0) > 0;
}

}  // namespace hpsweep
