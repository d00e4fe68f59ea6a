#pragma once

#include "launcher/worker/children/interpreter.hpp"

namespace hpsweep {

// A connection to a Python process that has made some imports, and forks itself on request. The
// first rank that asks for a name starts the server, and the node's other ranks share it. The other
// side is python/hpsweep/_fork_server.py.
class ForkServer {
 public:
  struct Settings {
    std::string name, keeper_program, script, choice;
    bool directory_varies = false;  // From trial to trial.
    std::vector<std::string> python, path, modules, sources;
    Variables variables;

    void fields(auto& visit) {
      visit(name, keeper_program, script, choice, directory_varies, python, path, modules, sources,
            variables);
    }
  };
  struct Greeting {
    std::string refusal;
    int pid = 0;
    double import_seconds = 0;
    std::vector<std::string> modules;
    Variables variables_read;  // By the imports. "=" and the value, or empty for one that is unset.

    void fields(auto& visit) { visit(refusal, pid, import_seconds, modules, variables_read); }
  };

  // `start` runs the server, if no rank has yet. Throws if the imports fail or are refused.
  ForkServer(const Settings& settings, const Child::Options& start, const Interpreter::Idle& idle);

  [[nodiscard]] const Greeting& greeting() const { return greeting_; }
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
  Greeting greeting_;
};

}  // namespace hpsweep
