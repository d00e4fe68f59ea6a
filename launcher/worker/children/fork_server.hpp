#pragma once

#include "launcher/worker/children/interpreter.hpp"

namespace hpsweep {

// A connection to a Python process that has made some imports, and forks itself on request. The
// first rank that asks for a name starts the server, and the node's other ranks share it. The other
// side is python/hpsweep/_preload/server.py.
class ForkServer {
 public:
  // `start` runs the server, if no rank has yet. Throws if the imports fail or are refused.
  ForkServer(const client::ServeNode& settings, const Child::Options& start,
             const Interpreter::Idle& idle);

  [[nodiscard]] const client::Greeting& greeting() const { return greeting_; }
  [[nodiscard]] int descriptor() const { return socket_->descriptor(); }
  [[nodiscard]] bool is_gone() const;

  // Gives the servers that this process has started a moment to end, as they do with their last
  // connection. Otherwise they would be killed only after this process has gone.
  static void await_own_servers();

 private:
  bool connect(const std::string& name);
  bool await_greeting(const Interpreter::Idle& idle);

  std::optional<File> socket_;
  pid_t peer_ = 0;
  client::Greeting greeting_;
};

}  // namespace hpsweep
