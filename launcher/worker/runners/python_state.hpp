#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "core/checkpoint/reader.hpp"
#include "core/checkpoint/state_source.hpp"
#include "launcher/worker/children/interpreter.hpp"

namespace hpsweep {

// Moves the objects that epochs() was given between Python and a checkpoint. A large array goes
// straight from or to Python's memory, unless the site forbids that, as Yama's ptrace_scope of 2
// does. All others go through the socket.
class PythonState final : public StateSource {
 public:
  using Receive = std::function<client::FromClient()>;

  PythonState(Interpreter& python, Receive receive, Interpreter::Idle idle)
      : python_(python), receive_(std::move(receive)), idle_(std::move(idle)) {}

  Description describe() override;
  void fetch(std::span<const int> indices, Pass pass, const Take& take) override;
  void load(CheckpointReader& reader);

 private:
  template <class Message>
  Message await();
  template <class Transfer>
  void in_pythons_memory(Transfer transfer);
  void fetch_array(int index, const Take& take);
  void send_array(CheckpointReader& reader, const client::Read& read);

  Interpreter& python_;
  Receive receive_;
  Interpreter::Idle idle_;
  std::vector<std::size_t> sizes_;  // Of the pieces, in bytes.
};

}  // namespace hpsweep
