#pragma once

#include "launcher/worker/children/child.hpp"
#include "launcher/worker/children/client_messages.hpp"

namespace hpsweep {

// A Python process that runs hpsweep's client, and the socket to it.
class Interpreter {
 public:
  // Thrown by any exchange once the process is gone.
  struct Exited {};
  // Called about 20 times a second while an exchange waits. It may throw.
  using Idle = std::function<void()>;

  // What is to run, before the wrapper is put in front. `client` is the module of hpsweep to serve
  // it.
  static std::vector<std::string> command(const std::string& python, const std::string& module,
                                          const std::string& function,
                                          const std::string& client = "_client.worker");

  Interpreter(Child::Options options, int output);

  std::string receive_line(const Idle& idle);
  [[nodiscard]] bool has_whole_line() const { return received_.find('\n') != received_.npos; }
  client::FromClient receive(const Idle& idle);
  void receive_bytes(std::string& bytes, std::size_t count, const Idle& idle);
  void send(const client::ToClient& message, const Idle& idle);
  void send_bytes(std::string_view bytes, const Idle& idle);

  Child& child() { return child_; }
  [[nodiscard]] int descriptor() const { return socket_->descriptor(); }
  // Python's own, which a wrapper may have started. 0 until it has connected.
  [[nodiscard]] pid_t pid() const { return pid_; }
  // Between exchanges. Its keeper may not have noticed yet.
  [[nodiscard]] bool is_gone() const;
  // Has it print where each thread is.
  void print_stacks() const;
  // Lets it exit as a script does, with its exit handlers.
  void quit(double grace);
  void stop(double grace);

 private:
  static Child::Options with_address(Child::Options options, const std::string& name);
  void accept();
  void await(short events, const Idle& idle);

  std::string name_;
  std::optional<File> listener_, socket_;
  Child child_;
  pid_t pid_ = 0;
  std::string received_;
};

}  // namespace hpsweep
